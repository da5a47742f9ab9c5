#!/usr/bin/env bash
# Runs one Apache Kafka broker in KRaft mode on loopback, until it is killed. It needs Java 17 and Maven.
# Usage: broker.sh FOLDER PORT CONTROLLER_PORT. Run again on the same folder, it has the same topics.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
folder=$1 port=$2 controller=$3

jars=${XDG_CACHE_HOME:-$HOME/.cache}/annpar-kafka/$(cksum <"$here/pom.xml" | cut -d' ' -f1)
mkdir -p "$jars" "$folder"
(
	flock 9
	if [[ ! -e $jars/complete ]]; then
		cp "$here/pom.xml" "$jars"
		mvn -q -B -f "$jars/pom.xml" dependency:copy-dependencies -DoutputDirectory="$jars"
		touch "$jars/complete"
	fi
) 9>"$jars/lock"

cat >"$folder/server.properties" <<END
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller
controller.listener.names=CONTROLLER
log.dirs=$folder/logs
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=3000
END

java=(java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$jars/*")
if [[ ! -e $folder/logs/meta.properties ]]; then
	"${java[@]}" kafka.tools.StorageTool format --cluster-id YW5ucGFyLXRlc3RzLTAwMQ --config "$folder/server.properties"
fi
exec "${java[@]}" kafka.Kafka "$folder/server.properties"
