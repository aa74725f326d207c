"""A local authorization server. It signs with PyJWT, which the gateway does not use."""

import asyncio
import base64
import hashlib
import secrets
from collections import Counter
from urllib.parse import unquote

import aiohttp
import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec
from yarl import URL

from gateway import clock

EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"


def oauth_error(code, status=400, **more):
    return web.json_response({"error": code, **more}, status=status)


async def browse(url):
    """What a person who agrees to everything does with a sign-in page."""
    async with aiohttp.request("GET", URL(url, encoded=True)) as response:
        return response.status


class Provider:
    """Every attribute may be changed while it runs."""

    def __init__(self, path="", **options):
        self.path = path
        self.metadata_at = f"/.well-known/oauth-authorization-server{path}"
        self.metadata = {}
        """Replaces fields of the usual metadata; None removes one."""
        self.callback = {}
        """The same for the query that the browser takes back."""
        self.claims = {"sub": "ada"}
        self.audience = None
        """By default, the resource that a client asks for."""
        self.lifetime = 3600
        self.asks_who = ()
        """The people whom its page offers. Any sign-in may name one by the parameter `person`."""
        self.clients = {}
        self.intercept = None
        """An async function of a request that may return a response."""
        for name, value in options.items():
            getattr(self, name)
            setattr(self, name, value)
        self.keys, self.codes, self.refreshable = {}, {}, {}
        self.live, self.issued = {}, []
        self.hits, self.authorizations, self.token_requests = Counter(), [], []
        self.rotate()

    async def start(self):
        self.runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.1)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{self.runner.addresses[0][1]}"
        self.issuer = self.origin + self.path
        return self

    async def stop(self):
        if self.runner.server:
            await self.runner.cleanup()

    def rotate(self, key=None, algorithm="ES256"):
        self.key_id = secrets.token_hex(4)
        self.keys[self.key_id] = key or ec.generate_private_key(ec.SECP256R1()), algorithm

    def token(self, audience, header=None, **claims):
        """A claim or header field given as None is left out."""
        usual = {"iss": self.issuer, "aud": audience, "exp": int(clock.wall()) + self.lifetime}
        claims = present({**usual, "jti": secrets.token_hex(8), **self.claims, **claims})
        header = present({"kid": self.key_id, **(header or {})})
        return jwt.encode(claims, jwt.Key.load(*self.keys[self.key_id]), headers=header)

    def grants(self, grant_type):
        return [each for each in self.token_requests if each["grant_type"] == grant_type]

    def guard(self, upstream, scope=None, **metadata):
        """Makes a fake upstream accept only this server's live tokens."""
        place = "/.well-known/oauth-protected-resource"

        async def intercept(request, message):
            if request.path.startswith(place):
                document = {"resource": upstream.url, "authorization_servers": [self.issuer]}
                return web.json_response(document | metadata)
            asked = self.live.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
            challenge = f'Bearer resource_metadata="{URL(upstream.url).origin()}{place}"'
            challenge += f', scope="{scope}"' if scope else ""
            if asked is None or asked["resource"] != upstream.url:
                return web.Response(status=401, headers={"WWW-Authenticate": challenge})
            if scope and scope not in asked.get("scope", "").split():
                challenge += ', error="insufficient_scope"'
                return web.Response(status=403, headers={"WWW-Authenticate": challenge})
            return None

        upstream.intercept = intercept

    async def _handle(self, request):
        self.hits[request.path] += 1
        if self.intercept and (response := await self.intercept(request)) is not None:
            return response
        routes = {
            self.metadata_at: self._describe,
            "/jwks": self._jwks,
            "/register": self._register,
            "/authorize": self._authorize,
            "/token": self._token,
            "/revoke": self._revoke,
        }
        if request.path not in routes:
            return web.Response(status=404)
        return await routes[request.path](request)

    async def _describe(self, request):
        usual = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.origin}/authorize",
            "token_endpoint": f"{self.origin}/token",
            "registration_endpoint": f"{self.origin}/register",
            "revocation_endpoint": f"{self.origin}/revoke",
            "jwks_uri": f"{self.origin}/jwks",
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_basic"],
            "authorization_response_iss_parameter_supported": True,
        }
        return web.json_response(present(usual | self.metadata))

    async def _jwks(self, request):
        keys = [
            jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), True) | {"kid": key_id}
            for key_id, (key, algorithm) in self.keys.items()
        ]
        return web.json_response({"keys": [{"kty": "future"}, {"kty": "RSA"}, 7, *keys]})

    async def _register(self, request):
        client = await request.json() | {"client_id": secrets.token_hex(8)}
        if client.get("token_endpoint_auth_method") != "none":
            client["client_secret"] = secrets.token_hex(16)
        self.clients[client["client_id"]] = client
        return web.json_response(client, status=201)

    async def _authorize(self, request):
        asked = dict(request.query)
        self.authorizations.append(asked)
        known = self.clients.get(asked["client_id"], {}).get("redirect_uris", ())
        if asked["redirect_uri"] not in known or asked["code_challenge_method"] != "S256":
            return oauth_error("invalid_request")
        if self.asks_who and "person" not in asked:
            page = "".join(
                f'<a href="{request.rel_url}&person={p}">{p}</a> ' for p in self.asks_who
            )
            return web.Response(text=page, content_type="text/html")
        code = secrets.token_hex(16)
        self.codes[code] = asked
        query = {"code": code, "state": asked["state"], "iss": self.issuer} | self.callback
        back = URL(asked["redirect_uri"]).with_query(present(query))
        return web.Response(status=302, headers={"Location": str(back)})

    async def _token(self, request):
        form = dict(await request.post())
        self.token_requests.append(form)
        await asyncio.sleep(0)
        client_id, secret = form.get("client_id"), form.get("client_secret")
        if basic := request.headers.get("Authorization"):
            client_id, secret = map(unquote, base64.b64decode(basic[6:]).decode().split(":"))
        client = self.clients.get(client_id)
        only_post = client and client.get("token_endpoint_auth_method") == "client_secret_post"
        if client is None or client.get("client_secret") != secret or (basic and only_post):
            return oauth_error("invalid_client", 401, error_description=f"Not {secret} or {basic}")
        asked = self._redeem(form)
        if asked is None or asked.get("resource") != form.get("resource"):
            return oauth_error("invalid_grant")
        who = {"sub": asked["person"]} if "person" in asked else {}
        token = self.token(self.audience or asked.get("resource"), scope=asked.get("scope"), **who)
        answer = {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
        self.live[token] = asked
        self.issued.append(token)
        if form["grant_type"] in ("authorization_code", "refresh_token"):
            answer["refresh_token"] = secrets.token_hex(16)
            self.refreshable[answer["refresh_token"]] = asked
            self.issued.append(answer["refresh_token"])
        return web.json_response(answer)

    async def _revoke(self, request):
        if asked := self.refreshable.get((await request.post())["token"]):
            self.revoke(lambda grant: grant is asked)
        return web.Response()

    def revoke(self, which, refresh_tokens=True):
        """Ends the tokens of the grants that `which` accepts."""
        for tokens in (self.live, self.refreshable) if refresh_tokens else (self.live,):
            for token in [token for token, asked in tokens.items() if which(asked)]:
                del tokens[token]

    def _redeem(self, form):
        """What a grant was first asked for. Codes and refresh tokens work once."""
        if form["grant_type"] == "client_credentials":
            return form
        if form["grant_type"] == EXCHANGE:
            key, algorithm = self.keys[self.key_id]
            only_signature = {"verify_aud": False, "verify_exp": False}
            public = jwt.Key.load(key.public_key(), algorithm)
            claims = jwt.decode(form["subject_token"], public, [algorithm], only_signature)
            return form | {"person": claims["sub"]}
        if form["grant_type"] == "refresh_token":
            return self.refreshable.pop(form["refresh_token"], None)
        asked = self.codes.pop(form["code"], {})
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        same_client = asked.get("redirect_uri") == form["redirect_uri"]
        return asked if same_client and asked["code_challenge"] == proof.decode()[:-1] else None


def present(fields):
    return {name: value for name, value in fields.items() if value is not None}
