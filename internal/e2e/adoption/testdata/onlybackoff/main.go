// Onlybackoff imports nothing else of nodekit.
package main

import (
	"fmt"
	"log"
	"time"

	"github.com/nodekit/nodekit/backoff"
)

func main() {
	keys, err := backoff.New[string](backoff.Options{Policy: backoff.Policy{Initial: time.Second, Jitter: backoff.NoJitter}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(keys.Next("a"))
}
