// Uses what the scaffold and the example do not: the rest of the interface, goroutines and the collector.
package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"slotwise"
	"slotwise/admit"
	"slotwise/cluster"
	"slotwise/deferral"
	"slotwise/notes"
	"slotwise/selection"
	"slotwise/types"
	"slotwise/vacancy"
	"slotwise/wit"
)

var settings = struct {
	Depth   int            `json:"depth"`
	Weights map[string]int `json:"weights"`
	Window  struct {
		Hours int `json:"hours"`
	} `json:"window"`
}{Depth: 1, Weights: map[string]int{"ada": 1}}

func init() {
	slotwise.Register(slotwise.Plugin{
		Name:     "rest",
		Settings: &settings,
		Check:    check,
		Order:    score,
		Select:   rank,
		Admit:    review,
		Defer:    judge,
	})
}

func main() {}

func check() error {
	if settings.Depth < 0 {
		return errors.New("`depth` cannot be negative")
	}
	return nil
}

var (
	garbage []byte
	// Strings from the host, which must outlast every collection.
	users = map[types.Symbol]string{}
)

// Goroutines call the host while their garbage keeps the collector busy.
func score(jobs []types.Job) ([]float64, error) {
	if now := time.Now().Unix(); now != cluster.Now() {
		return nil, fmt.Errorf("the clock shows %d", now)
	}
	var group sync.WaitGroup
	names := make([]string, len(jobs))
	for part := range 2 {
		group.Add(1)
		go func() {
			defer group.Done()
			garbage = make([]byte, (16<<10)/settings.Depth)
			cluster.Running()
			for i := part; i < len(jobs); i += 2 {
				names[i] = cluster.Text(jobs[i].User)
			}
		}()
	}
	group.Wait()
	for i, job := range jobs {
		if known, ok := users[job.User]; !ok {
			users[job.User] = names[i]
		} else if known != names[i] {
			return nil, fmt.Errorf("%q has become %q", names[i], known)
		}
	}
	return make([]float64, len(jobs)), nil
}

// Prefers the last GPU of the cluster.
func rank(job types.Job, candidates []selection.Candidate) ([]float64, error) {
	notes.Explain(job.Id, fmt.Sprint("first ", vacancy.IsFirst(), " free ", vacancy.FreeCounts("slice", "gpu")))
	gpus := cluster.Blocks("gpu")
	vacancy.Prefer(gpus[len(gpus)-1:])
	scores := make([]float64, len(candidates))
	for i, candidate := range candidates {
		scores[i] = float64(candidate.Node)
	}
	return scores, nil
}

func review(string) (admit.Admission, error) {
	return admit.MakeAdmissionAmend(`{"priority": 7, "message": "déjà vu"}`), nil
}

// Until time 500 of its day, a job is told all that the policy can see.
func judge(jobs []types.Job) ([]deferral.Verdict, error) {
	now := cluster.Now()
	opens := now - now%86_400 + 500
	if now >= opens {
		return slices.Repeat([]deferral.Verdict{deferral.MakeVerdictGo()}, len(jobs)), nil
	}
	notes.Wake(opens)
	query := cluster.UsageQuery{Measure: "used", By: []string{"user"}, HalfLife: wit.Some[uint32](86_400)}
	sum := cluster.UsageSums(query).Some()[0]
	account := cluster.Accounts()[0]
	var verdicts []deferral.Verdict
	for _, job := range jobs {
		verdicts = append(verdicts, deferral.MakeVerdictWait(fmt.Sprintln(
			"carbon", cluster.SiteNumber("fact.carbon").Or(-1),
			"heat", cluster.NodeNumbers("fact.heat")[1].Or(-1),
			"zone", cluster.SiteText("time-zone").Or(""), cluster.UtcOffset(now),
			"usage", cluster.Text(sum.User.Some()), sum.UnitSeconds,
			"account", cluster.Text(account.Name), account.Members[0].Shares,
			"nodes", cluster.JobNodes(job.Id), "waiting", len(cluster.Waiting(9)),
			"weights", settings.Weights,
		)))
	}
	return verdicts, nil
}
