package cniconf

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// defaultSubnetFile is where flannel's daemon writes the node's subnets.
const defaultSubnetFile = "/run/flannel/subnet.env"

// parseSubnetFile returns the range sets that flannel's plugin gives to host-local.
func parseSubnetFile(data []byte) (sets [][]Template, err error) {
	values := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		key, value, _ := strings.Cut(line, "=")
		values[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	var checker Checker
	for _, key := range []string{"FLANNEL_SUBNET", "FLANNEL_IPV6_SUBNET"} {
		if values[key] == "" {
			continue
		}
		gateway, err := netip.ParsePrefix(values[key])
		r := Range{Subnet: gateway.Masked()}
		if err == nil {
			err = checker.Range(r)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		sets = append(sets, []Template{{Range: r}})
	}
	if len(sets) == 0 {
		return nil, errors.New("it has neither FLANNEL_SUBNET nor FLANNEL_IPV6_SUBNET")
	}
	return sets, nil
}
