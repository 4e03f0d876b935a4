// Realnode is the Go half of hack/real-node.sh, which says how to use it. In the guest it
// provokes faults, and afterwards it compares what was recorded there.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nodekit/nodekit/internal/e2e/realnode/compare"
	"github.com/nodekit/nodekit/internal/e2e/realnode/scenario"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "real-node:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 1 && args[0] == "list":
		plan, err := scenario.NewPlan("oom", nil)
		fmt.Println(strings.Join(plan.Names(), "\n"))
		return err
	case len(args) == 2 && args[0] == "compare":
		return compare.Run(os.DirFS(args[1]), os.Stdout)
	case len(args) >= 2 && (args[0] == "check" || args[0] == "provoke"):
		plan, err := scenario.NewPlan(args[1], args[2:])
		if err != nil || args[0] == "check" {
			return err
		}
		return plan.Run(context.Background())
	}
	return errors.New("the arguments must be: list, compare FOLDER, or check or provoke SUITE [SCENARIO...]")
}
