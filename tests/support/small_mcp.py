"""A small MCP server that needs no package. With a port it serves HTTP, and else its standard streams."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

calls = []
TOOLS = {
    "count.up": lambda: calls.append(1) or len(calls),
    "read": lambda path: Path(path).read_text(),
    "touch": lambda path: Path(path).touch(),
    "token": lambda: os.environ["SHOP_API_KEY"],
    "hang": lambda: time.sleep(60),
    "die": lambda: sys.exit("Out of order."),
}


def answer(request):
    head, given = {"jsonrpc": "2.0", "id": request["id"]}, request.get("params", {})
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "small", "version": "1"}}
        return head | {"result": {"protocolVersion": "2025-06-18", **about}}
    if request["method"] == "tools/list":
        return head | {
            "result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
        }
    if request["method"] != "tools/call":
        return head | {"error": {"code": -32601, "message": "No such method."}}
    try:
        text, is_error = str(TOOLS[given["name"]](**given["arguments"])), False
    except Exception as error:
        text, is_error = repr(error), True
    return head | {"result": {"content": [{"type": "text", "text": text}], "isError": is_error}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200 if "id" in request else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer(request)).encode() if "id" in request else b"")


if sys.argv[1:]:
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
print("Starting up.", flush=True)
for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        print(json.dumps(answer(message)), flush=True)
