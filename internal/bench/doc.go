// Package bench times nodekit beside its peers. hack/bench.sh runs it all and
// prints the ratios.
//
// Each library package has a folder here. The last part of a benchmark's name is
// impl=nodekit, or impl= and a peer's name; benchmarks that differ in nothing
// else are compared. The figure compared is the time per operation, unless the
// benchmark reports metrics of its own, all of which are better when lower.
package bench
