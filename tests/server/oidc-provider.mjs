// A real OpenID Connect provider. Its development pages let in any name, which becomes the e-mail address.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [tools, port, callback, secret] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(createRequire(`${tools}/`).resolve("oidc-provider")));
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "tianshu", client_secret: secret, redirect_uris: [callback] }],
  claims: { email: ["email", "email_verified"] },
  pkce: { required: () => true },
  findAccount: (_, name) => ({
    accountId: name,
    claims: () => ({ sub: name, email: name.replace("unverified:", ""), email_verified: !name.includes(":") }),
  }),
});
provider.listen(Number(port), "127.0.0.1", () => console.log("listening"));
