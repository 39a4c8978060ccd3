// An OpenID provider over TLS, and a TLS front for the server in place of an Ingress.
// Whoever gives a name is that person. The only argument is the JSON of the settings.
const https = require("node:https");
const net = require("node:net");
const { pipeline } = require("node:stream");
const { text } = require("node:stream/consumers");
const tls = require("node:tls");
const { Provider } = require("oidc-provider");

const { issuer, client, signingKey, certificate, groups, front, server } = JSON.parse(process.argv[2]);

const provider = new Provider(issuer, {
  clients: [client],
  jwks: { keys: [signingKey] },
  cookies: { keys: [client.client_secret] },
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  conformIdTokenClaims: false,
  pkce: { required: () => true },
  // Its own pages load a font from the internet.
  features: { devInteractions: { enabled: false } },
  renderError: (context, error) => {
    context.body = error;
  },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: sub, email_verified: true, groups }),
  }),
});

async function logIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("content-type", "text/html");
    return response.end('<form method="post"><label>Email <input name="email"></label><button>Log in</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("email");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const consent = { grantId: await grant.save() };
  return provider.interactionFinished(request, response, { login: { accountId }, consent });
}

function listen(listener, url) {
  const { port, hostname } = new URL(url);
  listener.listen(port, hostname);
}

const protocol = provider.callback();
const route = (request, response) => (request.url.startsWith("/interaction/") ? logIn : protocol)(request, response);
listen(https.createServer(certificate, route), issuer);
listen(
  tls.createServer(certificate, (outside) => pipeline(outside, net.connect(server), outside, () => outside.destroy())),
  front,
);
