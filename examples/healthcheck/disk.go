package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nodekit/nodekit/condition"
)

// diskCheck tests that dir can be written. A dying disk often hangs instead of failing,
// and no context ends such a call. The manager then says Unknown, and makes no second call.
func diskCheck(dir string, interval time.Duration) (condition.Check, error) {
	// Any other error is the disk's, and so is something to report.
	if info, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) || err == nil && !info.IsDir() {
		return condition.Check{}, fmt.Errorf("-dir: %q is not a folder", dir)
	}
	return condition.Check{
		Type:    "DiskUnwritable",
		Reason:  "WriteFailed",
		Every:   interval,
		Timeout: 3 * interval,
		Probe: func(context.Context) error {
			if err := tryWrite(dir); err != nil {
				return fmt.Errorf("%s: %w", dir, cause(err))
			}
			return nil
		},
	}, nil
}

func tryWrite(dir string) error {
	file, err := os.CreateTemp(dir, ".healthcheck-")
	if err != nil {
		return err
	}
	removeErr := os.Remove(file.Name())
	_, writeErr := file.WriteString("test")
	return errors.Join(removeErr, writeErr, file.Sync(), file.Close())
}

// cause drops the file's random name: a message that differs each time is a
// write to the API server each time.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
