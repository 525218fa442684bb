// Joins the generated bindings to the functions of slotwise.h, and frees what crosses between them.

#include "slotwise.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct block {
    struct block *next;
    max_align_t data[];
} block_t;

// All that was allocated for the current call.
static block_t *blocks;

// The bindings free a list only if it has elements.
static void *allocate_list(size_t count, size_t size) {
    void *memory = count ? calloc(count, size) : NULL;
    if (count && !memory) {
        abort();
    }
    return memory;
}

void *slotwise_allocate(size_t count, size_t size) {
    if (size && count > (SIZE_MAX - sizeof(block_t)) / size) {
        abort();
    }
    block_t *block = allocate_list(1, sizeof(block_t) + count * size);
    block->next = blocks;
    blocks = block;
    return block->data;
}

// Ends a call, and says whether it succeeded.
static bool finish(const char *failure, wit_string_t *error) {
    if (failure) {
        wit_string_dup(error, failure);
    }
    while (blocks) {
        block_t *next = blocks->next;
        free(blocks);
        blocks = next;
    }
    return !failure;
}

// Moves a list or a string from the host into the call's memory, with a zero after it.
static void *adopt(void *list, size_t count, size_t size) {
    void *copy = slotwise_allocate(count + 1, size);
    if (count) {
        memcpy(copy, list, count * size);
        free(list);
    }
    return copy;
}

#define ADOPT(list) adopt((list).ptr, (list).len, sizeof *(list).ptr)

const char *slotwise_format(const char *format, ...) {
    va_list values;
    va_start(values, format);
    int length = vsnprintf(NULL, 0, format, values);
    va_end(values);
    size_t size = length < 0 ? 1 : (size_t)length + 1;
    char *text = slotwise_allocate(size, 1);
    va_start(values, format);
    vsnprintf(text, size, format, values);
    va_end(values);
    return text;
}

bool slotwise_equals(wit_string_t string, const char *text) {
    return string.len == strlen(text) && memcmp(string.ptr, text, string.len) == 0;
}

wit_string_t *slotwise_string(const char *text) {
    wit_string_t *string = slotwise_allocate(1, sizeof *string);
    wit_string_set(string, text);
    return string;
}

const char *slotwise_text(slotwise_symbol_t symbol) {
    wit_string_t text;
    cluster_text(symbol, &text);
    return ADOPT(text);
}

const slotwise_job_t *slotwise_running(size_t *count) {
    cluster_list_job_t running;
    cluster_running(&running);
    *count = running.len;
    return ADOPT(running);
}

const slotwise_job_t *slotwise_waiting(uint32_t most, size_t *count) {
    cluster_list_job_t waiting;
    cluster_waiting(most, &waiting);
    *count = waiting.len;
    return ADOPT(waiting);
}

const uint32_t *slotwise_job_nodes(slotwise_job_id_t job, size_t *count) {
    wit_list_u32_t nodes;
    cluster_job_nodes(job, &nodes);
    *count = nodes.len;
    return ADOPT(nodes);
}

const slotwise_span_t *slotwise_blocks(const char *level, size_t *count) {
    cluster_list_span_t spans;
    cluster_blocks(slotwise_string(level), &spans);
    *count = spans.len;
    return ADOPT(spans);
}

const uint32_t *slotwise_free_counts(const char *level, const char *per, size_t *count) {
    wit_list_u32_t counts;
    vacancy_free_counts(slotwise_string(level), slotwise_string(per), &counts);
    *count = counts.len;
    return ADOPT(counts);
}

void slotwise_prefer(const slotwise_span_t *units, size_t spans) {
    vacancy_prefer(&(vacancy_list_span_t){(slotwise_span_t *)units, spans});
}

static cluster_list_job_id_t ids_of(const slotwise_job_t *jobs, size_t count) {
    cluster_list_job_id_t ids = {slotwise_allocate(count, sizeof *ids.ptr), count};
    for (size_t i = 0; i < count; i++) {
        ids.ptr[i] = jobs[i].id;
    }
    return ids;
}

static double *plain_numbers(wit_list_option_f64_t column, double absent) {
    const wit_option_f64_t *values = ADOPT(column);
    double *numbers = slotwise_allocate(column.len, sizeof *numbers);
    for (size_t i = 0; i < column.len; i++) {
        numbers[i] = values[i].is_some ? values[i].val : absent;
    }
    return numbers;
}

static const char **plain_texts(wit_list_option_string_t column) {
    const wit_option_string_t *values = ADOPT(column);
    const char **texts = slotwise_allocate(column.len, sizeof *texts);
    for (size_t i = 0; i < column.len; i++) {
        texts[i] = values[i].is_some ? ADOPT(values[i].val) : NULL;
    }
    return texts;
}

double *slotwise_job_numbers(const slotwise_job_t *jobs, size_t count, const char *key,
                             double absent) {
    cluster_list_job_id_t ids = ids_of(jobs, count);
    wit_list_option_f64_t column;
    cluster_job_numbers(&ids, slotwise_string(key), &column);
    return plain_numbers(column, absent);
}

const char **slotwise_job_texts(const slotwise_job_t *jobs, size_t count, const char *key) {
    cluster_list_job_id_t ids = ids_of(jobs, count);
    wit_list_option_string_t column;
    cluster_job_texts(&ids, slotwise_string(key), &column);
    return plain_texts(column);
}

double *slotwise_node_numbers(const char *key, double absent) {
    wit_list_option_f64_t column;
    cluster_node_numbers(slotwise_string(key), &column);
    return plain_numbers(column, absent);
}

const cluster_tally_t *slotwise_usage(const char *measure, const char *by, int64_t since,
                                      int64_t until, size_t *count) {
    cluster_list_tally_t tallies;
    if (!cluster_usage(slotwise_string(measure), slotwise_string(by), since, until, NULL,
                       &tallies)) {
        *count = 0;
        return NULL;
    }
    *count = tallies.len;
    return ADOPT(tallies);
}

const cluster_usage_sum_t *slotwise_usage_sums(slotwise_usage_query_t query, size_t *count) {
    enum { KEYS_MAX = sizeof query.by / sizeof *query.by };
    wit_string_t keys[KEYS_MAX];
    cluster_usage_query_t asked = {
        .measure = *slotwise_string(query.measure ? query.measure : ""),
        .by = {keys, 0},
        .level = {query.level != NULL, *slotwise_string(query.level ? query.level : "")},
        .since = query.since,
        .half_life = {query.half_life != 0, query.half_life},
        .queues = {query.queues != NULL, {(slotwise_symbol_t *)query.queues, query.queue_count}},
    };
    for (size_t i = 0; i < KEYS_MAX; i++) {
        if (query.by[i]) {
            wit_string_set(&keys[asked.by.len++], query.by[i]);
        }
    }
    cluster_list_usage_sum_t sums;
    if (!cluster_usage_sums(&asked, &sums)) {
        *count = 0;
        return NULL;
    }
    *count = sums.len;
    return ADOPT(sums);
}

const cluster_account_t *slotwise_accounts(size_t *count) {
    cluster_list_account_t list;
    cluster_accounts(&list);
    cluster_account_t *accounts = ADOPT(list);
    for (size_t i = 0; i < list.len; i++) {
        accounts[i].members.ptr = ADOPT(accounts[i].members);
    }
    *count = list.len;
    return accounts;
}

const char **slotwise_node_texts(const char *key) {
    wit_list_option_string_t column;
    cluster_node_texts(slotwise_string(key), &column);
    return plain_texts(column);
}

double slotwise_site_number(const char *key, double absent) {
    double number;
    return cluster_site_number(slotwise_string(key), &number) ? number : absent;
}

const char *slotwise_site_text(const char *key) {
    wit_string_t text;
    return cluster_site_text(slotwise_string(key), &text) ? ADOPT(text) : NULL;
}

void slotwise_explain(slotwise_job_id_t job, const char *remark) {
    notes_explain(job, slotwise_string(remark));
}

const char *slotwise_recall(const char *key) {
    wit_list_u8_t note;
    return notes_recall(slotwise_string(key), &note) ? ADOPT(note) : NULL;
}

void slotwise_remember(const char *key, const char *text) {
    wit_list_u8_t note = {(uint8_t *)text, text ? strlen(text) : 0};
    notes_remember(slotwise_string(key), text ? &note : NULL);
}

static const char *default_of(const slotwise_setting_t *setting) {
    switch (setting->kind) {
    case SLOTWISE_NUMBER: {
        // JSON has no infinity, which is a natural default for a bound.
        double number = *(double *)setting->variable;
        return isfinite(number) ? slotwise_format("%.17g", number) : "null";
    }
    case SLOTWISE_INTEGER:
        return slotwise_format("%lld", *(int64_t *)setting->variable);
    case SLOTWISE_FLAG:
        return *(bool *)setting->variable ? "true" : "false";
    case SLOTWISE_TEXT:
        return json_quote(*(const char **)setting->variable);
    }
    abort();
}

// Returns NULL, or what the value should have been.
static const char *assign(const slotwise_setting_t *setting, const char *value) {
    double number = json_number(value, NAN);
    switch (setting->kind) {
    case SLOTWISE_NUMBER:
        *(double *)setting->variable = number;
        return isnan(number) ? "a number" : NULL;
    case SLOTWISE_INTEGER: {
        char *end;
        *(int64_t *)setting->variable = strtoll(value, &end, 10);
        return fabs(number) <= 0x1p63 && strchr(",}", *end) ? NULL : "a whole number";
    }
    case SLOTWISE_FLAG:
        *(bool *)setting->variable = json_flag(value, false);
        return strchr("tf", *value) ? NULL : "true or false";
    case SLOTWISE_TEXT:
        *(const char **)setting->variable = strdup(json_text(value, ""));
        return *value == '"' ? NULL : "text";
    }
    abort();
}

#define EACH_SETTING(setting)                                          \
    for (const slotwise_setting_t *setting = slotwise_plugin.settings; \
         setting < slotwise_plugin.settings + SLOTWISE_SETTINGS_MAX && setting->name; setting++)

void exports_plugin_describe(wit_string_t *description) {
    const slotwise_plugin_t *plugin = &slotwise_plugin;
    const char *settings = "";
    EACH_SETTING(setting) {
        settings = slotwise_format("%s%s%s:%s", settings, *settings ? "," : "",
                                   json_quote(setting->name), default_of(setting));
    }
    const char *json =
        slotwise_format("{\"name\":%s,\"version\":%s,\"summary\":%s,\"settings\":{%s}}",
                        json_quote(plugin->name), json_quote(plugin->version ? plugin->version : ""),
                        json_quote(plugin->summary ? plugin->summary : ""), settings);
    wit_string_dup(description, json);
    finish(NULL, NULL);
}

bool exports_plugin_configure(wit_string_t *chosen, wit_string_t *error) {
    // An instance never exits, so a full buffer might never be written.
    setvbuf(stdout, NULL, _IOLBF, 0);
    const char *settings = ADOPT(*chosen);
    EACH_SETTING(setting) {
        const char *value = json_member(settings, setting->name);
        const char *wanted = value && *value != 'n' ? assign(setting, value) : NULL;
        if (wanted) {
            return finish(slotwise_format("`%s` must be %s", setting->name, wanted), error);
        }
    }
    return finish(slotwise_plugin.check ? slotwise_plugin.check() : NULL, error);
}

#ifdef SLOTWISE_ORDER
bool exports_order_score(exports_order_list_job_t *jobs, wit_list_f64_t *scores,
                         wit_string_t *error) {
    *scores = (wit_list_f64_t){allocate_list(jobs->len, sizeof(double)), jobs->len};
    const char *failure = order_score(ADOPT(*jobs), jobs->len, scores->ptr);
    if (failure) {
        free(scores->ptr);
    }
    return finish(failure, error);
}
#endif

#ifdef SLOTWISE_PLACE
bool exports_place_plan(exports_place_list_job_t *jobs, wit_string_t *error) {
    return finish(place_plan(ADOPT(*jobs), jobs->len), error);
}
#endif

#ifdef SLOTWISE_SELECT
bool exports_select_rank(slotwise_job_t *job, exports_select_list_candidate_t *candidates,
                         wit_list_f64_t *scores, wit_string_t *error) {
    *scores = (wit_list_f64_t){allocate_list(candidates->len, sizeof(double)), candidates->len};
    const char *failure = select_rank(job, ADOPT(*candidates), candidates->len, scores->ptr);
    if (failure) {
        free(scores->ptr);
    }
    return finish(failure, error);
}
#endif

#ifdef SLOTWISE_DEPEND
bool exports_depend_judge(exports_depend_list_edge_t *edges,
                          exports_depend_list_verdict_t *verdicts, wit_string_t *error) {
    verdicts->ptr = allocate_list(edges->len, sizeof *verdicts->ptr);
    verdicts->len = edges->len;
    const char *failure = NULL;
    for (size_t i = 0; i < edges->len && !failure; i++) {
        slotwise_verdict_t verdict = SLOTWISE_WAIT;
        failure = depend_judge(&edges->ptr[i], &verdict);
        verdicts->ptr[i] = verdict;
    }
    if (failure) {
        free(verdicts->ptr);
    }
    exports_depend_list_edge_free(edges);
    return finish(failure, error);
}
#endif

#ifdef SLOTWISE_ADMIT
bool exports_admit_review(wit_string_t *submission, exports_admit_admission_t *answer,
                          wit_string_t *error) {
    slotwise_admission_t admission = {NULL, NULL};
    const char *failure = admit_review(ADOPT(*submission), &admission);
    answer->tag = EXPORTS_ADMIT_ADMISSION_ACCEPT;
    if (!failure && admission.refusal) {
        answer->tag = EXPORTS_ADMIT_ADMISSION_REFUSE;
        wit_string_dup(&answer->val.refuse, admission.refusal);
    } else if (!failure && admission.amendment) {
        answer->tag = EXPORTS_ADMIT_ADMISSION_AMEND;
        wit_string_dup(&answer->val.amend, admission.amendment);
    }
    return finish(failure, error);
}
#endif

#ifdef SLOTWISE_OBSERVE
bool exports_observe_ended(exports_observe_list_observation_t *runs, wit_string_t *error) {
    return finish(observe_ended(ADOPT(*runs), runs->len), error);
}
#endif

#ifdef SLOTWISE_PREEMPT
bool exports_preempt_rank_victims(slotwise_job_t *needy, exports_preempt_list_job_t *candidates,
                                  wit_list_f64_t *scores, wit_string_t *error) {
    *scores = (wit_list_f64_t){allocate_list(candidates->len, sizeof(double)), candidates->len};
    const char *failure =
        preempt_rank_victims(needy, ADOPT(*candidates), candidates->len, scores->ptr);
    if (failure) {
        free(scores->ptr);
    }
    return finish(failure, error);
}
#endif

#ifdef SLOTWISE_SHARE
// Makes a list its own copy, which the bindings free once the host has read it.
#define OWN(list)                                                                      \
    ((list).ptr = (list).len ? memcpy(allocate_list((list).len, sizeof *(list).ptr),   \
                                      (list).ptr, (list).len * sizeof *(list).ptr)     \
                             : NULL)

static exports_share_decision_t owned(const slotwise_decision_t *decision) {
    exports_share_decision_t answer = {.tag = EXPORTS_SHARE_DECISION_GRANT};
    if (decision->refusal) {
        answer.tag = EXPORTS_SHARE_DECISION_REFUSE;
        wit_string_dup(&answer.val.refuse, decision->refusal);
    } else if (decision->deferral) {
        answer.tag = EXPORTS_SHARE_DECISION_DEFER;
        wit_string_dup(&answer.val.defer, decision->deferral);
    } else {
        exports_share_grant_t *grant = &answer.val.grant;
        *grant = (exports_share_grant_t){decision->processes,
                                         {decision->rooms, decision->room_count},
                                         {decision->until != 0, decision->until}};
        OWN(grant->rooms);
        for (size_t i = 0; i < grant->rooms.len; i++) {
            slotwise_room_t *room = &grant->rooms.ptr[i];
            OWN(room->donors);
            for (size_t tier = 0; tier < room->donors.len; tier++) {
                OWN(room->donors.ptr[tier]);
            }
        }
    }
    return answer;
}

bool exports_share_apportion(exports_share_list_elastic_job_t *jobs,
                             exports_share_list_span_t *open,
                             exports_share_list_decision_t *answers, wit_string_t *error) {
    slotwise_decision_t *decisions = slotwise_allocate(jobs->len, sizeof *decisions);
    const char *failure = share_apportion(jobs->ptr, jobs->len, ADOPT(*open), open->len, decisions);
    if (!failure) {
        answers->ptr = allocate_list(jobs->len, sizeof *answers->ptr);
        answers->len = jobs->len;
        for (size_t i = 0; i < jobs->len; i++) {
            answers->ptr[i] = owned(&decisions[i]);
        }
    }
    exports_share_list_elastic_job_free(jobs);
    return finish(failure, error);
}
#endif

#ifdef SLOTWISE_DEFER
static exports_defer_verdict_t verdict_of(const slotwise_deferral_t *deferral) {
    exports_defer_verdict_t verdict = {.tag = EXPORTS_DEFER_VERDICT_GO};
    if (deferral->wait) {
        verdict.tag = EXPORTS_DEFER_VERDICT_WAIT;
        wit_string_dup(&verdict.val.wait, deferral->wait);
    } else if (deferral->not_before.reason) {
        verdict.tag = EXPORTS_DEFER_VERDICT_NOT_BEFORE;
        verdict.val.not_before.until = deferral->not_before.until;
        wit_string_dup(&verdict.val.not_before.reason, deferral->not_before.reason);
    }
    return verdict;
}

bool exports_defer_judge(exports_defer_list_job_t *jobs, exports_defer_list_verdict_t *verdicts,
                         wit_string_t *error) {
    slotwise_deferral_t *deferrals = slotwise_allocate(jobs->len, sizeof *deferrals);
    const char *failure = defer_judge(ADOPT(*jobs), jobs->len, deferrals);
    if (!failure) {
        verdicts->ptr = allocate_list(jobs->len, sizeof *verdicts->ptr);
        verdicts->len = jobs->len;
        for (size_t i = 0; i < jobs->len; i++) {
            verdicts->ptr[i] = verdict_of(&deferrals[i]);
        }
    }
    return finish(failure, error);
}
#endif
