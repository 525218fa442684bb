// Asserts what the helpers of slotwise.h give for tests/helpers.toml. `.ci/languages` runs it.

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "slotwise.h"

#define AWKWARD "a \"b\" \\ }\n\x01 é"

static int64_t depth = 1;
static double bound = INFINITY;
static bool strict = false;
static const char *kept = AWKWARD;
static const char *given = NULL;

static const char *check(void) { return depth < 0 ? "`depth` cannot be negative" : NULL; }

const slotwise_plugin_t slotwise_plugin = {
    .name = "helpers",
    .settings = {
        SLOTWISE_SETTING(depth),
        SLOTWISE_SETTING(bound),
        SLOTWISE_SETTING(strict),
        SLOTWISE_SETTING(kept),
        SLOTWISE_SETTING(given),
    },
    .check = check,
};

static bool same(const char *a, const char *b) { return a && strcmp(a, b) == 0; }

const char *order_score(const slotwise_job_t *jobs, size_t count, double *scores) {
    printf("printed by the policy\n");
    assert(depth == 9007199254740993 && isinf(bound) && strict);
    assert(same(kept, AWKWARD) && same(given, AWKWARD));

    const char **models = slotwise_node_texts("model");
    const double *years = slotwise_node_numbers("year", -1);
    assert(same(models[0], "a100") && !models[1] && years[0] == 2023 && years[1] == -1);

    const char **kinds = slotwise_job_texts(jobs, count, "label.kind");
    for (size_t i = 0; i < count; i++) {
        assert(jobs[i].id == 2 ? same(kinds[i], "") : !kinds[i]);
        scores[i] = jobs[i].id;
    }

    size_t users;
    const cluster_tally_t *held = slotwise_usage("held", "user", 0, 1, &users);
    assert(users == 1 && same(slotwise_text(held->name), "ada") && held->unit_seconds == 7);
    slotwise_usage("held", "mood", 0, 1, &users);
    assert(users == 0);

    slotwise_remember("key", "");
    assert(same(slotwise_recall("key"), ""));
    slotwise_remember("key", NULL);
    assert(!slotwise_recall("key"));

    const char *json = "{\"a\": [{\"b\": \"]\"}, [], -2.5e1], \"b\": true}";
    const char *list = json_member(json, "a");
    assert(json_number(json_element(list, 2), 0) == -25 && !json_element(list, 3));
    assert(!json_element(json_element(list, 1), 0) && json_flag(json_member(json, "b"), false));
    assert(json_number(json_member(json_member(json, "c"), "d"), 7) == 7);
    return NULL;
}
