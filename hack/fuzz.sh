#!/bin/sh
# Runs every fuzz target for the given time. go test takes only one at once.
set -eu
for package in $(go list ./pkg/... ./internal/...); do
	for target in $(go test -list '^Fuzz' "$package" | grep '^Fuzz' || true); do
		echo "$package $target"
		go test -run '^$' -fuzz "^$target\$" -fuzztime "$1" -fuzzminimizetime 20x "$package" >"${TMPDIR:-/tmp}/fuzz.$$" ||
			{ cat "${TMPDIR:-/tmp}/fuzz.$$"; exit 1; }
		grep '^fuzz: elapsed' "${TMPDIR:-/tmp}/fuzz.$$" | tail -n 1
		rm "${TMPDIR:-/tmp}/fuzz.$$"
	done
done
