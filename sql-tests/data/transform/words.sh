#!/bin/sh
# One line for each word of the second field.
while IFS='	' read -r id text; do
    for word in $text; do printf '%s\t%s\n' "$id" "$word"; done
done
