// Deadlines first, then light users and small GPU jobs. ../README.md explains the settings.

#include <math.h>

#include "slotwise.h"

static double gpu_hour_cost = 0.5;
static double share_cost = 24;
static const char *deadline_label = "deadline";
static double margin = 7200;
static double urgency = 100;

const slotwise_plugin_t slotwise_plugin = {
    .name = "deadlines",
    .version = "0.1.0",
    .summary = "Deadlines first, then light users and small GPU jobs",
    .settings = {
        SLOTWISE_SETTING(gpu_hour_cost),
        SLOTWISE_SETTING(share_cost),
        SLOTWISE_SETTING(deadline_label),
        SLOTWISE_SETTING(margin),
        SLOTWISE_SETTING(urgency),
    },
};

typedef struct {
    slotwise_symbol_t user;
    // 0 marks an empty place, since a running job holds at least one unit.
    double units;
} holding_t;

// The user's place in a hash table that is never full.
static holding_t *holding_of(slotwise_symbol_t user, holding_t *table, size_t size) {
    size_t place = user % size;
    while (table[place].units > 0 && table[place].user != user) {
        place = (place + 1) % size;
    }
    table[place].user = user;
    return &table[place];
}

const char *order_score(const slotwise_job_t *jobs, size_t count, double *scores) {
    int64_t now = cluster_now();
    double total = cluster_total_units();
    size_t running_count;
    const slotwise_job_t *running = slotwise_running(&running_count);
    size_t size = 2 * running_count + 1;
    holding_t *held = slotwise_allocate(size, sizeof *held);
    for (size_t i = 0; i < running_count; i++) {
        holding_of(running[i].user, held, size)->units += running[i].units;
    }

    // One call fetches a value for every job.
    const char *label = slotwise_format("label.%s", deadline_label);
    const double *gpus = slotwise_job_numbers(jobs, count, "count.gpu", 0);
    const double *deadlines = slotwise_job_numbers(jobs, count, label, -INFINITY);

    for (size_t i = 0; i < count; i++) {
        const slotwise_job_t *job = &jobs[i];
        scores[i] = (now - job->submitted) / 3600.0;
        scores[i] -= gpu_hour_cost * gpus[i] * job->walltime / 3600;
        scores[i] -= share_cost * holding_of(job->user, held, size)->units / total;
        double spare = deadlines[i] - now - job->walltime;
        if (spare >= 0 && spare <= margin) {
            scores[i] += urgency;
            slotwise_explain(job->id, "moved up, because its deadline is near");
        }
    }
    return NULL;
}
