"""Answers each request with its own line, headers and body. An upgrade is then sent back what it sends."""

import http.server


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
            while line := self.rfile.readline():
                self.wfile.write(line)
        elif self.path == "/moved":
            self.wfile.write(b"HTTP/1.1 302 Found\r\nLocation: http://localhost:8000/new?a=b\r\n\r\n")
        elif self.path == "/garbage":
            self.wfile.write(b"sandbox-output\n")
        elif self.path == "/endless":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                self.wfile.write(bytes(1 << 16))
        else:
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + f"{self.requestline}\n{self.headers}".encode() + body)
        self.close_connection = True

    do_POST = do_GET


server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
open("/tmp/listening", "w").close()
server.serve_forever()
