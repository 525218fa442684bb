// Write slotwise policies in C. `slotwise plugin build` writes this file; do not edit it.
//
// A plugin defines `slotwise_plugin`, and one function for each hook that its world.wit exports.
// Those return NULL, or a message that fails the call. What is printed goes to the host's log.
//
// All that a hook is given, and all that the functions here return, is freed when the hook returns.
// wit.h has the rest of the interface, such as `cluster_now`, `notes_wake` and `board_book`. A list
// or string from one of its functions is the caller's to free, with the `_free` function of its type.

#pragma once

#include "hooks.h"
#include "wit.h"

// Settings

typedef struct {
    const char *name;
    enum { SLOTWISE_NUMBER, SLOTWISE_INTEGER, SLOTWISE_FLAG, SLOTWISE_TEXT } kind;
    void *variable;
} slotwise_setting_t;

// Makes a setting of a static double, int64_t, bool or const char *. The setting has the variable's
// name, and its initial value as the default. The variable is set before any hook is called.
#define SLOTWISE_SETTING(variable)                                                        \
    {#variable,                                                                           \
     _Generic(&(variable), double *: SLOTWISE_NUMBER, int64_t *: SLOTWISE_INTEGER,        \
              bool *: SLOTWISE_FLAG, const char **: SLOTWISE_TEXT),                       \
     &(variable)}

#define SLOTWISE_SETTINGS_MAX 64

typedef struct {
    const char *name, *version, *summary;
    slotwise_setting_t settings[SLOTWISE_SETTINGS_MAX];
    // Optional. It runs once the settings are set, and returns NULL or why they are refused.
    const char *(*check)(void);
} slotwise_plugin_t;

extern const slotwise_plugin_t slotwise_plugin;

// Hooks

#ifdef SLOTWISE_ORDER
// Fills in one score for each job. The highest goes first.
const char *order_score(const slotwise_job_t *jobs, size_t count, double *scores);
#endif

#ifdef SLOTWISE_PLACE
// Books any of the jobs, which come sorted, with the `board_` functions.
const char *place_plan(const slotwise_job_t *jobs, size_t count);
#endif

#ifdef SLOTWISE_SELECT
typedef exports_select_candidate_t slotwise_candidate_t;
// Fills in one score for each candidate. The host fills the request from the highest down.
const char *select_rank(const slotwise_job_t *job, const slotwise_candidate_t *candidates,
                        size_t count, double *scores);
#endif

#ifdef SLOTWISE_DEPEND
typedef exports_depend_edge_t slotwise_edge_t;
// The values of `edge->upstream.tag`.
enum {
    SLOTWISE_WAITING = EXPORTS_DEPEND_PROGRESS_WAITING,
    SLOTWISE_RUNNING = EXPORTS_DEPEND_PROGRESS_RUNNING,
    SLOTWISE_ENDED = EXPORTS_DEPEND_PROGRESS_ENDED,
};
typedef enum {
    SLOTWISE_SATISFIED = EXPORTS_DEPEND_VERDICT_SATISFIED,
    SLOTWISE_PLAN_BEHIND = EXPORTS_DEPEND_VERDICT_PLAN_BEHIND,
    SLOTWISE_WAIT = EXPORTS_DEPEND_VERDICT_WAIT,
    SLOTWISE_NEVER = EXPORTS_DEPEND_VERDICT_NEVER,
} slotwise_verdict_t;
// Sets the verdict on one edge. Left alone, it is SLOTWISE_WAIT.
const char *depend_judge(const slotwise_edge_t *edge, slotwise_verdict_t *verdict);
#endif

#ifdef SLOTWISE_ADMIT
typedef struct {
    // The message for the submitter.
    const char *refusal;
    // A JSON object with new values, a "message" for the submitter, or both. A refusal overrides it.
    const char *amendment;
} slotwise_admission_t;
// The submission is a JSON object. If the admission is left alone, it is accepted.
const char *admit_review(const char *submission, slotwise_admission_t *admission);
#endif

#ifdef SLOTWISE_OBSERVE
typedef exports_observe_observation_t slotwise_observation_t;
// Hears of each run once.
const char *observe_ended(const slotwise_observation_t *runs, size_t count);
#endif

#ifdef SLOTWISE_PREEMPT
// Fills in one score for each candidate. The highest is evicted first. `needy` may be NULL.
const char *preempt_rank_victims(const slotwise_job_t *needy, const slotwise_job_t *candidates,
                                 size_t count, double *scores);
#endif

#ifdef SLOTWISE_SHARE
typedef exports_share_elastic_job_t slotwise_elastic_job_t;
typedef exports_share_room_t slotwise_room_t;
typedef struct {
    uint32_t processes;
    // Copied when the hook returns, with their donors, so `slotwise_allocate` can provide them.
    slotwise_room_t *rooms;
    size_t room_count;
    // When to ask again, or 0.
    int64_t until;
    // Either of these reasons overrides the grant, and a refusal overrides a deferral.
    const char *deferral, *refusal;
} slotwise_decision_t;
// Fills in one decision for each job. Left alone, it grants nothing.
const char *share_apportion(const slotwise_elastic_job_t *jobs, size_t count,
                            const slotwise_span_t *open, size_t spans,
                            slotwise_decision_t *decisions);
#endif

#ifdef SLOTWISE_DEFER
typedef struct {
    // Why the job waits with no end in sight, for its owner. It overrides `not_before`.
    const char *wait;
    // It counts only with a reason. A time that has come lets the job go.
    struct {
        int64_t until;
        const char *reason;
    } not_before;
} slotwise_deferral_t;
// Fills in one deferral for each job. Left alone, it lets the job go.
const char *defer_judge(const slotwise_job_t *jobs, size_t count, slotwise_deferral_t *deferrals);
#endif

// Memory and text

// Zeroed memory that lasts until the hook returns. It traps rather than return NULL.
void *slotwise_allocate(size_t count, size_t size);
__attribute__((format(printf, 1, 2))) const char *slotwise_format(const char *format, ...);
bool slotwise_equals(wit_string_t string, const char *text);
// A view of a C string, for the functions of wit.h.
wit_string_t *slotwise_string(const char *text);

// The cluster and the notes, in plain C types

const char *slotwise_text(slotwise_symbol_t symbol);
const slotwise_job_t *slotwise_running(size_t *count);
// One value for each job, or for each node: `absent`, or NULL, where there is none.
double *slotwise_job_numbers(const slotwise_job_t *jobs, size_t count, const char *key,
                             double absent);
const char **slotwise_job_texts(const slotwise_job_t *jobs, size_t count, const char *key);
double *slotwise_node_numbers(const char *key, double absent);
const char **slotwise_node_texts(const char *key);
// A value of the site, such as "fact.carbon": `absent`, or NULL, if there is none.
double slotwise_site_number(const char *key, double absent);
const char *slotwise_site_text(const char *key);
// The ledger of all queues, as `cluster.usage` sums it. An unknown key gives NULL and a count of 0.
const cluster_tally_t *slotwise_usage(const char *measure, const char *by, int64_t since,
                                      int64_t until, size_t *count);
typedef struct {
    const char *measure;
    // Any of "user", "project" and "queue".
    const char *by[3];
    // A leaf level, or NULL for all units, weighted as the site bills them.
    const char *level;
    int64_t since;
    // In seconds, or 0 for no decay.
    uint32_t half_life;
    // NULL for all queues.
    const slotwise_symbol_t *queues;
    size_t queue_count;
} slotwise_usage_query_t;
// As `cluster.usage-sums` sums the ledger. An unknown key gives NULL and a count of 0.
const cluster_usage_sum_t *slotwise_usage_sums(slotwise_usage_query_t query, size_t *count);
// The site's accounts, with their members.
const cluster_account_t *slotwise_accounts(size_t *count);
// The units of each block of a level, lowest first.
const slotwise_span_t *slotwise_blocks(const char *level, size_t *count);
// The nodes that pass a job's filters and have the levels that it asks for, lowest first.
const uint32_t *slotwise_job_nodes(slotwise_job_id_t job, size_t *count);
// The oldest waiting jobs, `most` at most.
const slotwise_job_t *slotwise_waiting(uint32_t most, size_t *count);
// In `select_rank` alone: the free units of a leaf level in each block of `per` in each candidate.
const uint32_t *slotwise_free_counts(const char *level, const char *per, size_t *count);
// In `select_rank` alone: chooses within the nodes, as `vacancy.prefer` does.
void slotwise_prefer(const slotwise_span_t *units, size_t spans);

void slotwise_explain(slotwise_job_id_t job, const char *remark);
// Notes that are text. NULL stands for no note, both ways.
const char *slotwise_recall(const char *key);
void slotwise_remember(const char *key, const char *text);

// JSON from the host. A value is a pointer to its first character, or NULL if there is none, so
// calls chain: json_number(json_member(json_member(submission, "counts"), "gpu"), 0).

const char *json_member(const char *object, const char *key);
const char *json_element(const char *array, size_t index);
// Each gives `absent` unless there is a value of its type.
double json_number(const char *value, double absent);
bool json_flag(const char *value, bool absent);
const char *json_text(const char *value, const char *absent);
// The JSON for a string, or `null` for NULL.
const char *json_quote(const char *text);
