#!/bin/sh
set -eu
total=0
while IFS=, read -r store amount; do
  [ "$store" = store ] || total=$((total + amount))
done < "$1"
echo "$TEAM: $total"
