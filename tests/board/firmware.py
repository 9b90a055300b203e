"""Twenty of Debian's programs that boards run, and how to keep each busy.

Servers listen on the emulated board's loopback, which is its only network.
"""
from typing import NamedTuple

import stacks


class Program(NamedTuple):
    packages: str
    command: str  # runs until it is killed, and is profiled with its new children
    load: str = ""  # is repeated beside it
    warm_up: int = 1  # seconds
    ready: str = ""  # is in its standard error once it is at work


SETUP = r"""
ip link set lo up
mkdir -p www tree .ssh /var/log/nginx /var/lib/nginx
seq 20000 >www/index.html
cp /usr/lib/python3.11/json/*.py tree
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
    -keyout key.pem -out cert.pem
dropbearkey -t ed25519 -f host.key
dropbearkey -t ed25519 -f user.key | grep ^ssh >.ssh/authorized_keys
chmod -R go-w .
mkdir plugins
for name in coreelements videotestsrc videoconvertscale audiotestsrc audioconvert vorbis; do
    cp /usr/lib/*/gstreamer-1.0/libgst$name.so plugins
done
cat >lighttpd.conf <<END
server.document-root = "$PWD/www"
server.bind = "127.0.0.1"
END
cat >nginx.conf <<END
user root; pid $PWD/nginx.pid; daemon off; master_process off; events {}
http { access_log /dev/null; gzip on; server { listen 127.0.0.1:80; root $PWD/www; } }
END
seq 3000 | awk '{ printf "set k%d 0 0 5\r\nhello\r\nget k%d k1\r\n", $1, $1 }
                END { print "quit\r" }' >requests
"""
QUERIES = r"""python3.11 -Sc 'import _socket
s = _socket.socket(2, 2); s.settimeout(1); s.connect(("127.0.0.1", 53))
while True:
    for i in range(50): s.send(b"id\1\0\0\1\0\0\0\0\0\0\3h%02d\3lan\0\0\1\0\1" % i)
    for i in range(50): s.recv(512)'"""
SCRIPT = r"""python3.11 -c 'import json, re, zlib
while True:
    text = json.dumps([{"n": i, "word": str(i * 7919)} for i in range(500)], indent=1)
    sorted(json.loads(text), key=lambda item: re.sub(r"(.)\1", "", item["word"]))
    zlib.compress(text.encode())'"""
PAGES = "ab -q -k -n 5000 -c 4 http://127.0.0.1/index.html"

PROGRAMS = {
    "BusyBox": Program("busybox", """sh -c 'while :; do
        seq 500 | awk "{ print \\$1 * 7919 % 1009 }" | sed s/1/one/ >list; sort list | gzip >packed
        md5sum packed; find tree; done'"""),
    "curl, with TLS": Program(
        "curl openssl", "curl -s --cacert cert.pem https://localhost:4433/[1-99999]"
        " --resolve localhost:4433:127.0.0.1 --retry 9 --retry-connrefused",
        "openssl s_server -accept 127.0.0.1:4433 -cert cert.pem -key key.pem -www", 3),
    "dnsmasq": Program(
        "dnsmasq-base", "dnsmasq -d -R -h -z -a 127.0.0.1 -A /lan/127.0.0.2 -q", QUERIES, 4),
    "dropbear": Program(
        "dropbear-bin", "dropbear -F -E -r host.key -p 127.0.0.1:22",
        "dbclient -y -y -i user.key root@127.0.0.1 head -c 200000 /dev/zero"),
    "ffmpeg": Program(
        "ffmpeg", "ffmpeg -nostdin -f lavfi -i testsrc=size=320x240 -f lavfi -i sine "
        "-c:v mpeg4 -c:a aac -f matroska -", ready="frame="),
    "GStreamer": Program(
        "gstreamer1.0-tools gstreamer1.0-plugins-base",
        "env GST_PLUGIN_SYSTEM_PATH=$PWD/plugins gst-launch-1.0 --gst-disable-registry-fork "
        "videotestsrc ! videoconvert ! videoscale ! video/x-raw,format=RGB,width=200 ! queue ! "
        "fakesink audiotestsrc ! audioconvert ! vorbisenc ! fakesink", warm_up=5),
    "iperf3": Program("iperf3", "iperf3 -s -B 127.0.0.1", "iperf3 -c 127.0.0.1 -l 1K -t 60"),
    "jq": Program("jq", """jq -n 'range(1e9) | {a: ., b: [range(9) | tostring]} | tojson |
        fromjson | .b | sort | join("-") | test("3-4")'""", warm_up=2),
    "lighttpd": Program("lighttpd apache2-utils", "lighttpd -D -f lighttpd.conf", PAGES),
    "Lua": Program("lua5.4", stacks.PROGRAMS["lua5.4"]),
    "LuaJIT": Program("luajit", stacks.PROGRAMS["lua5.4"].replace("lua5.4", "luajit")),
    "memcached": Program("memcached", "memcached -u root -l 127.0.0.1 -t 2",
                         "nc 127.0.0.1 11211 <requests"),
    "mosquitto": Program(
        "mosquitto mosquitto-clients", "mosquitto",
        "mosquitto_sub -h 127.0.0.1 -t '#' -W 9 & seq 9000 | mosquitto_pub -h 127.0.0.1 -t a -l"),
    "nginx": Program("nginx apache2-utils", "nginx -c $PWD/nginx.conf", PAGES),
    "Python": Program("python3.11-minimal libpython3.11-stdlib", SCRIPT, warm_up=3),
    "Redis": Program("redis-tools redis-server", "redis-server --bind 127.0.0.1 --save ''",
                     "redis-benchmark -h 127.0.0.1 -q -n 2000 -P 16 -r 999 -c 4", 2),
    "rsync": Program("rsync", "sh -c 'while :; do rsync -azcI --no-W tree copy; rm -r copy; done'"),
    "SQLite": Program("sqlite3", stacks.PROGRAMS["sqlite3"]),
    "tcpdump": Program("tcpdump", "tcpdump -Z root -i lo -n -vv -X", "ping -qA -s 900 127.0.0.1"),
    "zstd": Program("zstd", "zstd -b3 -i999 www/index.html"),
}
