#!/bin/sh
echo "$(grep -c '^- name:' "$1") invoices in $CURRENCY"
