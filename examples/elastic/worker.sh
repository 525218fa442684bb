#!/bin/sh
# One process of a service that compresses the files in inbox/ into done/, until none is left.
#
#   mkdir inbox && for n in $(seq 200); do seq "$n" > "inbox/$n"; done
#   slotwise submit --elastic 8 -l memory=1 -- sh examples/elastic/worker.sh
set -u
hand=hands/$SLOTWISE_JOB_ID
mkdir -p "$hand" done

# An evicted process puts back what it has in hand, and so does one that starts after being killed.
put_back() { find "$hand" -type f -exec mv {} inbox \;; }
trap 'put_back; exit' TERM
put_back
# A report that finds no daemon is lost, and the next one makes up for it.
slotwise report --initialised

while left=$(find inbox hands -type f | wc -l); [ "$left" -gt 0 ]; do
    item=$(ls inbox | shuf -n 1)
    # Of the processes that pick one file, only one can move it.
    if [ -n "$item" ] && mv "inbox/$item" "$hand" 2>/dev/null; then
        slotwise report --left "$left" --item-time 0.3
        gzip -c "$hand/$item" > "done/$item.gz"
        sleep 0.3
        rm "$hand/$item"
        echo "compressed $item"
    else
        sleep 0.1
    fi
done
slotwise report --left 0
