// Calls what interface 1.1 added, for the scenarios in ../additions. ../js/additions.js does the same.

#include <assert.h>

#include "slotwise.h"

#define WAKE_AT 173800
#define JULY_1970 16000000

#define APPEND(text, format, ...) (text = slotwise_format("%s" format, text, __VA_ARGS__))

static const char *usage(const slotwise_job_t *job) {
    size_t count;
    const char *text = "sums";
    slotwise_usage_query_t query = {.measure = "used",
                                    .by = {"user", "project"},
                                    .half_life = 86400,
                                    .queues = &job->queue,
                                    .queue_count = 1};
    const cluster_usage_sum_t *sums = slotwise_usage_sums(query, &count);
    for (size_t i = 0; i < count; i++) {
        assert(!sums[i].queue.is_some);
        APPEND(text, " %s/%s:%llu", slotwise_text(sums[i].user.val),
               slotwise_text(sums[i].project.val), sums[i].unit_seconds);
    }
    assert(!slotwise_usage_sums((slotwise_usage_query_t){.measure = "mood"}, &count) && !count);
    query = (slotwise_usage_query_t){.measure = "used", .level = "core"};
    return APPEND(text, "; cores %llu", slotwise_usage_sums(query, &count)->unit_seconds);
}

static const char *accounts(void) {
    size_t count;
    const char *text = "accounts";
    const cluster_account_t *all = slotwise_accounts(&count);
    for (const cluster_account_t *account = all; account < all + count; account++) {
        APPEND(text, " %s", slotwise_text(account->name));
        if (account->parent.is_some) {
            APPEND(text, "<%s", slotwise_text(account->parent.val));
        }
        APPEND(text, ":%u", account->shares);
        for (size_t i = 0; i < account->members.len; i++) {
            const cluster_membership_t *member = &account->members.ptr[i];
            APPEND(text, " %s:%u", slotwise_text(member->user), member->shares);
        }
    }
    return text;
}

static const char *report(const slotwise_job_t *job) {
    size_t count;
    const double *heat = slotwise_node_numbers("fact.heat", -1);
    const char *text = slotwise_format(
        "facts %s %g %g %g %g; offsets %d %d; waiting", slotwise_site_text("fact.probe"),
        slotwise_site_number("fact.carbon", -1), slotwise_site_number("fact.unset", -1), heat[0],
        heat[1], cluster_utc_offset(-86400), cluster_utc_offset(JULY_1970));
    const slotwise_job_t *waiting = slotwise_waiting(2, &count);
    for (size_t i = 0; i < count; i++) {
        APPEND(text, " %llu:%d", waiting[i].id, waiting[i].priority);
    }
    slotwise_waiting(1u << 31, &count);
    APPEND(text, " of %zu; nodes", count);
    const uint32_t *nodes = slotwise_job_nodes(job->id, &count);
    for (size_t i = 0; i < count; i++) {
        APPEND(text, " %u", nodes[i]);
    }
    return APPEND(text, "; %s; %s;", usage(job), accounts());
}

const char *defer_judge(const slotwise_job_t *jobs, size_t count, slotwise_deferral_t *deferrals) {
    const double *until = slotwise_job_numbers(jobs, count, "label.until", -1);
    for (size_t i = 0; i < count; i++) {
        if (until[i] >= 0) {
            deferrals[i] = (slotwise_deferral_t){.not_before = {until[i], "labelled"}};
        } else if (cluster_now() < WAKE_AT) {
            notes_wake(WAKE_AT);
            deferrals[i].wait = report(&jobs[i]);
        }
    }
    return NULL;
}

const char *select_rank(const slotwise_job_t *job, const slotwise_candidate_t *candidates,
                        size_t count, double *scores) {
    size_t gpus;
    const char *text = vacancy_is_first() ? "first, free" : "later, free";
    const uint32_t *slices = slotwise_free_counts("slice", "gpu", &gpus);
    for (size_t i = 0; i < gpus; i++) {
        APPEND(text, " %u", slices[i]);
    }
    APPEND(text, "; signed %d %lld %lld %lld", job->priority, job->submitted, cluster_now(),
           cluster_origin());
    slotwise_explain(job->id, text);
    const slotwise_span_t *blocks = slotwise_blocks("gpu", &gpus);
    slotwise_prefer(&blocks[gpus - 1], 1);
    for (size_t i = 0; i < count; i++) {
        scores[i] = candidates[i].node;
    }
    return NULL;
}

// Halves the walltime for each core.
const char *admit_review(const char *submission, slotwise_admission_t *admission) {
    int cores = json_number(json_member(json_member(submission, "counts"), "core"), 0);
    int walltime = json_number(json_member(submission, "walltime"), 0);
    const char *group = json_text(json_element(json_member(submission, "groups"), 1), "");
    const char *message = json_quote(slotwise_format("shortened for %s", group));
    admission->amendment =
        slotwise_format("{\"walltime\": %d, \"message\": %s}", walltime >> cores, message);
    return NULL;
}
