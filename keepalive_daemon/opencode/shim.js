// /continue in the TUI of OpenCode 1.x and 2.x. The work is done by `opencode-keepalive continue`.
import { execFile } from "node:child_process"
import { randomUUID } from "node:crypto"

const [PROGRAM, ...ARGUMENTS] = COMMAND
const ID = "opencode-keepalive.continue"
const TITLE = "Continue the interrupted run"
const ALIASES = ["retry", "go", "again"]

// Resolves to the toast to show.
function resume(session, url, env) {
  if (!session) return Promise.resolve({ variant: "warning", message: "Open a session first: there is no run here." })
  const words = [...ARGUMENTS, session, ...(url ? ["--url", url] : [])]
  return new Promise((resolve) =>
    execFile(PROGRAM, words, { env: { ...process.env, ...env } }, (error, out, err) => {
      if (!error) return resolve({ variant: "success", message: out.trim() })
      const said = err.trim().replace(/^opencode-keepalive: /, "")
      resolve({ variant: "warning", message: said || `Cannot run ${PROGRAM}. Run \`opencode-keepalive install\` again.` })
    }),
  )
}

// A plain 1.x TUI opens no port, so its own connection is lent to the command, behind a password, while that runs.
async function resumeThrough(client, session) {
  const { baseUrl, fetch, headers } = client.client.getConfig()
  const password = randomUUID()
  const relay = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    idleTimeout: 0,
    async fetch(request) {
      if (request.headers.get("authorization") !== `Basic ${btoa(`opencode:${password}`)}`)
        return new Response(null, { status: 401 })
      const { pathname, search } = new URL(request.url)
      const body = (await request.text()) || undefined
      const reply = await fetch(new Request(baseUrl + pathname + search, { method: request.method, headers, body }))
      const type = reply.headers.get("content-type") ?? "text/plain"
      return new Response(await reply.arrayBuffer(), { status: reply.status, headers: { "content-type": type } })
    },
  })
  const login = { OPENCODE_SERVER_USERNAME: "opencode", OPENCODE_SERVER_PASSWORD: password }
  return resume(session, `http://127.0.0.1:${relay.port}`, login).finally(() => relay.stop(true))
}

export default {
  id: "opencode-keepalive",

  // 1.x
  async tui(api) {
    const run = async () => api.ui.toast(await resumeThrough(api.client, api.route.current.params?.sessionID))
    const command = { namespace: "palette", name: ID, title: TITLE, slashName: "continue", slashAliases: ALIASES, run }
    api.keymap.registerLayer({ commands: [command] })
  },

  // 2.x
  setup(ctx) {
    const url = process.argv.join("\0").match(/\0--server[\0=]([^\0]+)/)?.[1]
    const login = { OPENCODE_SERVER_PASSWORD: process.env.OPENCODE_PASSWORD ?? process.env.OPENCODE_SERVER_PASSWORD }
    const run = async () => ctx.ui.toast.show(await resume(ctx.ui.router.current().sessionID, url, login))
    const commands = [{ id: ID, title: TITLE, slash: { name: "continue", aliases: ALIASES }, run }]
    ctx.ui.slot({
      append: "app",
      render() {
        ctx.keymap.layer(() => ({ mode: "global", commands }))
        return null
      },
    })
  },
}
