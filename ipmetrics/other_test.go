//go:build !linux

package ipmetrics

func dropPrivileges() error { return nil }
