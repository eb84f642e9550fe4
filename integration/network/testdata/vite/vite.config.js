import { appendFileSync } from "node:fs";

// Vite's own settings are all its defaults. This only writes down what the page says that it shows.
const recorder = {
  name: "recorder",
  configureServer(server) {
    server.ws.on("connection", () => appendFileSync("/tmp/shown", "connected\n"));
    server.middlewares.use("/shown", (request, reply) => {
      appendFileSync("/tmp/shown", `${request.url}\n`);
      reply.end();
    });
  },
};

export default { plugins: [recorder] };
