#!/usr/bin/env bash
# Run the whole job with the client, the scheduler and each worker in a network namespace of its
# own. Needs Linux, root and iproute2, with `shardfit` and `dask` on the PATH.
set -euo pipefail

# The client's namespace holds the bridge, so the machine's network is neither changed nor reached.
# Every process and mount ends with this script, the first process of its PID namespace.
if [[ $$ != 1 ]]; then
    exec unshare --net --mount --pid --fork --kill-child --mount-proc bash "$0"
fi
mount -t tmpfs tmpfs /run
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

ip link set lo up
ip link add switch type bridge
ip address add 10.77.0.1/24 dev switch
ip link set switch up

# Start a command on a new host, whose address ends in the given number.
on_new_host() {
    local host=host$1 address=10.77.0.$1
    shift
    ip netns add "$host"
    ip link add "$host" type veth peer name eth0 netns "$host"
    ip link set "$host" master switch up
    ip -n "$host" address add "$address/24" dev eth0
    ip -n "$host" link set eth0 up
    ip -n "$host" link set lo up
    ip netns exec "$host" "$@" --interface eth0 >"$folder/$host.log" 2>&1 &
}

scheduler=tcp://10.77.0.2:8786
on_new_host 2 dask scheduler --port 8786
for number in 3 4 5; do
    on_new_host "$number" dask worker "$scheduler" --nthreads 1 --memory-limit 2GB --no-dashboard
done

# More rows than XGBoost trains on in one task.
python -c "
import distributed, shardfit.synthetic
shardfit.synthetic.write_listings('$folder/train.tsv', 60_000)
distributed.Client('$scheduler', timeout=120).wait_for_workers(3, timeout=120)
"
shardfit train "$folder/train.tsv" --recipe "$(dirname "$0")/../conf/mercari.toml" \
    --out "$folder/run" --predict "$folder/train.tsv" --scheduler "$scheduler"

echo "Hosts that joined XGBoost's tracker:"
for number in 3 4 5; do
    grep --max-count 1 "got rank" "$folder/host$number.log"
done
