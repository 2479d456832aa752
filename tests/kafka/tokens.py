"""An OIDC token server on loopback, with the keys by which a broker checks its tokens."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT_SECRET = "s3cret-of-the-client"


class TokenServer(ThreadingHTTPServer):
    """It gives alice's token to the client goowe, for the scope kafka."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = RSAKey.generate_key(2048, {"kid": "1", "use": "sig", "alg": "RS256"})
        self.lifetime, self.issued = 3600, []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def issue(self, config=None):
        """A token and its expiry, as an `oauth_cb` gives them."""
        now = int(time.time())
        claims = {"sub": "alice", "aud": "kafka", "iss": self.url, "iat": now, "exp": now + self.lifetime}
        self.issued.append(jwt.encode({"alg": "RS256", "kid": "1"}, claims, self.key))
        return self.issued[-1], claims["exp"]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200, {"keys": [self.server.key.as_dict(private=False)]})

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = "Basic " + base64.b64encode(f"goowe:{CLIENT_SECRET}".encode()).decode()
        wanted = {"grant_type": ["client_credentials"], "scope": ["kafka"]}
        if (self.headers["Authorization"], form) == (login, wanted):
            self._answer(200, {"access_token": self.server.issue()[0], "token_type": "Bearer"})
        else:
            self._answer(401, {"error": "invalid_client"})

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
