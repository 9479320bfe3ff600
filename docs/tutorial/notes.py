"""A server that keeps notes in its memory alone. GET /WORD adds one, and returns them all."""

from http.server import BaseHTTPRequestHandler, HTTPServer

notes: list[str] = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        notes.append(self.path.lstrip("/"))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{' '.join(notes)}\n".encode())


HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
