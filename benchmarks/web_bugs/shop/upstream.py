"""A stand-in for a card payments API. It takes its port, and logs each call."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if asked["amount_cents"] >= 50000:
            self.answer(
                200,
                {"status": "requires_action", "next_action": {"url": "https://pay.invalid/3ds/1"}},
            )
        else:
            charge = {"id": "ch_" + asked["reference"], "amount_cents": asked["amount_cents"]}
            self.answer(200, {"status": "succeeded", "charge": charge})


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
