// Talking to the station, and who is doing so.

import { ask, byId } from "./dom.js";

let signingIn = null;

async function signIn() {
  const question = localStorage.token ? "That token was refused. Enter the station's token" : "Enter the station's token";
  const token = await ask(question, { type: "password", maxLength: 500 });
  if (token) localStorage.token = token.replace(/[^!-~]/g, "?"); // a header can hold nothing else
  return token;
}

export async function request(path, body) {
  const headers = localStorage.token ? { Authorization: `Bearer ${localStorage.token}` } : {};
  const options = body
    ? { method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } }
    : { headers };
  // A station that hangs must not leave an old verdict on the screen.
  if (path === "live") options.signal = AbortSignal.timeout(5000);
  const response = await fetch(`v1/${path}`, options).catch(() => {
    throw new Error("The station does not answer.");
  });
  if (response.status === 401) {
    signingIn ??= signIn().finally(() => (signingIn = null));
    if (await signingIn) return request(path, body);
  }
  if (!response.ok) throw new Error((await response.json()).reason);
  return response;
}

export const call = async (path, body) => (await request(path, body)).json();

export function showPerson() {
  byId("person").textContent = sessionStorage.person ? `Name: ${sessionStorage.person}` : "Enter your name";
}

export async function changePerson() {
  const name = await ask("Your name, which is stored with each decision", { value: sessionStorage.person ?? "" });
  if (name) sessionStorage.person = name;
  showPerson();
  return name;
}

/** The name for a decision. It is asked for once in each tab. */
export const person = async () => sessionStorage.person ?? changePerson();
