#!/bin/sh
# Sends a seed, then prints the events of all crawls as they come: sh with_kcat.sh HOST:PORT SEED_JSON
# kcat finds the local broker's login through KCAT_CONFIG, after eval "$(flowstone env)"
set -e
printf '%s\n' "$2" | kcat -P -b "$1" -t flowstone.seeds
exec kcat -C -b "$1" -t flowstone.crawls -o beginning -q -u
