#!/bin/sh
# One connection of a web server for a busybox guest: nc -ll -p PORT -e sh preview_server.sh
# It reads no more of a request than its path needs. /seen gets each request's first line.
cr=$(printf '\r')
read -r method target _
echo "$method $target" >>/seen
head="$method $target"
while read -r line && line=${line%"$cr"} && [ -n "$line" ]; do
  head="$head
$line"
  case $line in
    [Cc]ontent-[Ll]ength:*) length=${line#*: } ;;
    [Ss]ec-[Ww]eb[Ss]ocket-[Kk]ey:*) key=${line#*: } ;;
  esac
done

# Its arguments are header fields.
begin() { printf '%s\r\n' 'HTTP/1.1 200 OK' "$@" ''; }

case $target in
  /page*) begin 'Content-Type: text/html' && echo '<title>guest</title><script>ran = true</script>' ;;
  /cached) begin 'Cache-Control: max-age=600' 'Access-Control-Allow-Origin: *' && echo private ;;
  /worker.js) begin 'Content-Type: text/javascript' ;;
  /cookies) begin 'Set-Cookie: theme=dark; Domain=localhost; Path=/' 'Set-Cookie: snapvm_preview=mine' ;;
  /events) begin 'Content-Type: text/event-stream' && echo 'data: 1' && read -r _ </gate && echo 'data: 2' ;;
  /digest) digest=$(head -c "$length" | md5sum) && begin && echo "$digest" ;;
  /echo) begin && head -c "$length" ;;
  /refuse) printf 'HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno' ;;
  /accept) begin 'Content-Length: 0' && sleep 1 && head -c "$length" | md5sum >/accepted ;;
  /endless) begin && exec cat /dev/zero ;;
  /hold) begin && read -r _ ;;
  /short) begin 'Content-Length: 10' && printf half ;;
  /endless-head) printf 'HTTP/1.1 200 OK\r\n' && exec yes "Field: value$cr" ;;
  /socket*)
    accept=$(printf '%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11' "$key" | sha1sum | cut -c1-40 | xxd -r -p | base64)
    printf '%s\r\n' 'HTTP/1.1 101 Switching Protocols' 'Connection: Upgrade' 'Upgrade: websocket' \
      "Sec-WebSocket-Accept: $accept" ''
    printf '\201\005hello' && exec cat
    ;;
  *) begin 'Content-Type: text/plain' 'Access-Control-Allow-Origin: *' && echo "$head" ;;
esac
