#!/usr/bin/env bash
set -e
script=$PWD/collect.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

mkdir -p in/web
echo one > in/app.log
echo two > "in/web/last week.log"
output=$(bash "$script" in out)
[ "$output" = "copied 2" ] || { echo "expected 'copied 2', got '$output'"; exit 1; }
diff -r in out
echo ok
