# shellcheck shell=bash
# Starts real servers on loopback for the script that sources it, and ends them with that script.
# That script's first argument is the zoosim binary. Server N serves clients on port $base + N,
# and HTTP on $base + 30 + N.

zoosim=$(realpath "${1:?give the path of a zoosim binary}")
# The first block of ports that no other run has. The lock lasts until the last server has ended.
for base in {18000..19950..50}; do
  exec {lock}>"/tmp/zoosim-ports-$UID-$base.lock"
  flock --nonblock "$lock" && break
done
work=$(mktemp -d)
declare -A pids=()

clean_up() {
  local status=$? pid
  for pid in "${pids[@]}"; do kill "$pid" 2>/dev/null || true; done
  wait 2>/dev/null
  ((status == 0)) || tail -n 30 "$work"/*.log
  rm -rf "$work"
}
trap clean_up EXIT

address() { echo "127.0.0.1:$((base + $1))"; }

# member N ROLE: its line of zoo.cfg.
member() { echo "server.$1=127.0.0.1:$((base + 10 + $1)):$((base + 20 + $1)):$2"; }

# start N LINE...
start() {
  mkdir -p "$work/$1"
  echo "$1" >"$work/$1/myid"
  printf '%s\n' "dataDir=$work/$1" clientPortAddress=127.0.0.1 "clientPort=$((base + $1))" \
    "admin.serverPort=$((base + 30 + $1))" "${@:2}" >"$work/$1/zoo.cfg"
  "$zoosim" serve "$work/$1/zoo.cfg" 2>>"$work/server-$1.log" &
  pids[$1]=$!
}

# eventually COMMAND...: tries for three minutes.
eventually() {
  local deadline=$((SECONDS + 180))
  until "$@"; do
    ((SECONDS < deadline)) || { echo "gave up on: $*" >&2 && return 1; }
    sleep 0.2
  done
}

# find_mode MODE N...: prints the first of these servers that is in this mode.
find_mode() {
  local id
  for id in "${@:2}"; do
    # A server that is starting may take the connection and never answer.
    if (exec 3<>"/dev/tcp/127.0.0.1/$((base + id))" && printf srvr >&3 &&
      timeout 5 grep -qx "Mode: $1" <&3) 2>/dev/null; then
      echo "$id"
      return
    fi
  done
  return 1
}
