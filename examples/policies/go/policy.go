// Deadlines first, then light users and small GPU jobs. ../README.md explains the settings.
package main

import (
	"math"

	"slotwise"
	"slotwise/cluster"
	"slotwise/notes"
	"slotwise/types"
)

type Settings struct {
	GPUHourCost   float64 `json:"gpu_hour_cost"`
	ShareCost     float64 `json:"share_cost"`
	DeadlineLabel string  `json:"deadline_label"`
	Margin        float64 `json:"margin"`
	Urgency       float64 `json:"urgency"`
}

var settings = Settings{GPUHourCost: 0.5, ShareCost: 24, DeadlineLabel: "deadline", Margin: 7200, Urgency: 100}

func init() {
	slotwise.Register(slotwise.Plugin{
		Name:     "deadlines",
		Version:  "0.1.0",
		Summary:  "Deadlines first, then light users and small GPU jobs",
		Settings: &settings,
		Order:    score,
	})
}

func main() {}

func score(jobs []types.Job) ([]float64, error) {
	now, total := cluster.Now(), float64(cluster.TotalUnits())
	held := map[types.Symbol]float64{}
	for _, job := range cluster.Running() {
		held[job.User] += float64(job.Units)
	}

	// One call fetches a value for every job.
	ids := make([]types.JobId, len(jobs))
	for i, job := range jobs {
		ids[i] = job.Id
	}
	gpus := cluster.JobNumbers(ids, "count.gpu")
	deadlines := cluster.JobNumbers(ids, "label."+settings.DeadlineLabel)

	scores := make([]float64, len(jobs))
	for i, job := range jobs {
		walltime := float64(job.Walltime)
		scores[i] = float64(now-job.Submitted) / 3600
		scores[i] -= settings.GPUHourCost * gpus[i].Or(0) * walltime / 3600
		scores[i] -= settings.ShareCost * held[job.User] / total
		spare := deadlines[i].Or(math.Inf(-1)) - float64(now) - walltime
		if spare >= 0 && spare <= settings.Margin {
			scores[i] += settings.Urgency
			notes.Explain(job.Id, "moved up, because its deadline is near")
		}
	}
	return scores, nil
}
