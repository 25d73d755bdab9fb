"""A small HTTP service: POST an applicant as JSON to /advice, and get the cheapest action.

By default it answers one request of its own and stops. `python service.py --serve` keeps it on
port 8000 of this machine. It has no login and no TLS, so put it behind a gateway that has both.
"""

import json
import sys
import threading
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sklearn.ensemble import HistGradientBoostingClassifier

import recopt as ro

LARGEST_BODY = 65_536
SECONDS = 2.0


def lending_problem():
    german = ro.datasets.german_credit()
    model = HistGradientBoostingClassifier(max_iter=30, max_depth=3).fit(german.X, german.y)
    policy = ro.AllOf(
        ro.Accepts(model, "good").named("credit score"),
        (ro.new("duration") <= 36).named("term of at most three years"),
    )
    rules = [ro.Actionable("amount", "duration"), ro.Step("amount", 50)]
    return ro.Problem(policy, german.X, rules=rules)


def make_server(problem, port=0):
    """One thread a request. All of them share the one `problem`."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10  # for a client that stops sending

        def do_POST(self):
            size = self.headers.get("Content-Length", "")
            if not size.isdecimal():
                return self.reply(HTTPStatus.LENGTH_REQUIRED, {"error": "Send a Content-Length."})
            if int(size) > LARGEST_BODY:
                return self.reply(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {"error": "Send one row."})
            body = self.rfile.read(int(size))
            if self.path != "/advice":
                return self.reply(HTTPStatus.NOT_FOUND, {"error": "Post to /advice."})
            try:
                solution = ro.solve(problem, applicant_in(body), time_limit=SECONDS, progress=False)
            except (ValueError, ro.RecoptError) as error:
                return self.reply(HTTPStatus.BAD_REQUEST, {"error": str(error)})
            return self.reply(HTTPStatus.OK, solution[0].to_dict())

        def reply(self, status, content):
            body = json.dumps(content, allow_nan=False).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def applicant_in(body):
    applicant = json.loads(body)
    if not isinstance(applicant, dict) or any(
        isinstance(value, dict | list) for value in applicant.values()
    ):
        raise ValueError("Send one applicant, as an object with one value for each column.")
    return applicant


def post(server, body, path="/advice"):
    connection = HTTPConnection(*server.server_address, timeout=60)
    try:
        connection.request("POST", path, body)
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


if __name__ == "__main__":
    problem = lending_problem()
    refused = problem.data[~problem.accepts(problem.data)]
    ro.solve(problem, refused[:1])  # so that no request waits for the search to load
    with make_server(problem, 8000 if "--serve" in sys.argv else 0) as server:
        if "--serve" in sys.argv:
            server.serve_forever()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(post(server, refused.iloc[0].to_json()))
        server.shutdown()
