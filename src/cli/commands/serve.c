// `nanochat serve`: an HTTP server with a chat page and OpenAI's API. The server itself is in server/.
#include "cli/commands.h"
#include "cli/engine_flags.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "engine/text_engine.h"
#include "os/progress.h"
#include "os/system.h"
#include "server/server.h"

static void announce(const Flags *flags, const Device *device, const Listening *listening,
                     const ServerOptions *options) {
    if (!listening->is_loopback && !options->api_key)
        note("Anyone who can reach this address can use the model: consider --api-key");
    note("Serving %s on %s at %s", options->served.name, device->description, listening->url);
    if (flags->json)
        print_json(json_pack("{s:s, s:o}", "url", listening->url, "model", json_from_path(options->served.name)));
    fflush(stdout); // a script may be waiting for that line
}

// Compiles every program first, so that no request has to wait for that. Then it serves until SIGINT or SIGTERM.
static bool serve_model(const Flags *flags, const Loaded *loaded, Listening *listening, EngineOptions engine_options,
                        const ServerOptions *options) {
    const Device *device = loaded->device;
    if (!device->compiles_quickly) note("Compiling for %s, unless that is cached", device->description);
    Engine *engine = text_engine_new(loaded->model, loaded->tokenizer, engine_options);
    bool ok = engine_warm_up(engine);
    if (ok) {
        interrupts_catch();
        announce(flags, device, listening, options);
        ok = serve(listening, engine, options);
        interrupts_release();
    }
    engine_free(engine);
    return ok;
}

// A browser sends "https://app.example", with no path and no default port. People copy addresses that have both.
static bool normalize_origin(char *origin) {
    if (strcmp(origin, "*") == 0) return true;
    char *separator = strstr(origin, "://");
    if (!separator) return fail_usage("--allow-origin needs an address such as https://%s", origin);
    char *path = strchr(separator + strlen("://"), '/');
    if (path && path[1])
        return fail_usage("--allow-origin %s has a path, but a site can only be allowed whole", origin);
    if (path) *path = '\0';
    if (strchr(origin, '*') || strchr(origin, ','))
        return fail_usage("--allow-origin takes one address, or * for all: give it once for each");
    bool is_http = starts_with(origin, "http://");
    if ((is_http && ends_with(origin, ":80")) || (starts_with(origin, "https://") && ends_with(origin, ":443")))
        *strrchr(origin, ':') = '\0';
    return true;
}

static bool check_access_flags(ServerOptions *options) {
    if (options->api_key && !*options->api_key) return fail_usage("--api-key is empty");
    if (!options->api_key) options->api_key = environment("NANOCHAT_API_KEY");
    for (size_t i = 0; i < options->allowed_origins.count; i++)
        if (!normalize_origin(options->allowed_origins.items[i])) return false;
    for (size_t i = 0; i < options->allowed_hosts.count; i++) {
        const char *host = options->allowed_hosts.items[i];
        if (!*host || strpbrk(host, "/, ") || (strchr(host, '*') && strcmp(host, "*") != 0))
            return fail_usage("--allow-host takes one name such as chat.example, or * for all, and not \"%s\"", host);
    }
    return true;
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {.source = "sft", .chips = CHIPS_ALL};
    AUTO(server_options_free)
    ServerOptions options = {.served = {.name = "nanochat"},
                             .host = "127.0.0.1",
                             .body_limit = 1 << 20,
                             .queue_limit = 256,
                             .request_seconds = 30};
    EngineFlags engine_flags = {0};
    int64_t port = 8000;
    flag_text(flags, "host", &options.host, "the address to listen on; 0.0.0.0 for all");
    flag_integer(flags, "port", &port, 0, 65535, "0 for any that is free");
    flag_text(flags, "api-key", &options.api_key, "that clients must send (default: $NANOCHAT_API_KEY, else none)");
    flag_list(flags, "allow-origin", &options.allowed_origins,
              "a site whose pages may call the server (CORS); * for all");
    flag_hints(flags, "http://localhost:3000");
    flag_list(flags, "allow-host", &options.allowed_hosts,
              "a name by which a proxy or tunnel reaches a server with no key");
    flag_hints(flags, "host.docker.internal");
    flag_text(flags, "name", &options.served.name, "of the model, in replies");
    flag_integer(flags, "max-body", &options.body_limit, 1, 1 << 30, "most bytes in a request");
    flag_integer(flags, "max-queue", &options.queue_limit, 0, 1 << 16, "most replies that wait for the batch");
    flag_real(flags, "request-timeout", &options.request_seconds, 0.1, 86400, "most seconds for a request to arrive");
    int64_t max_tokens;
    declare_sampling(flags, &options.served.sampling, &max_tokens);
    options.served.max_text_tokens = max_tokens; // a base model may never end its text
    max_tokens = 0;                              // not given
    declare_engine(flags, &engine_flags);
    declare_inference(flags, &loaded);
    if (!flags_parse(flags)) return false;
    if (!check_access_flags(&options)) return false;
    options.served.max_chat_tokens = max_tokens ? max_tokens : UNTIL_THE_END;
    if (max_tokens) options.served.max_text_tokens = max_tokens;

    // The port comes first: if it is taken, the user should hear so before minutes of compiling.
    AUTO(listening_close) Listening listening = {.socket = -1};
    if (!listen_on(options.host, (int)port, &listening)) return false;
    if (!loaded_open(&loaded, true)) return false;
    if (!decide_sampling(flags, loaded.generation_config, &options.served.sampling)) return false;
    EngineOptions engine_options;
    if (!decide_engine(engine_flags, &loaded.model->config, &engine_options)) return false;
    if (loaded.device->hosts > 1) return fail_usage("a server runs on one host: on a pod, pass --num-devices 1");

    served_model_prepare(&options.served, loaded.tokenizer, loaded.model->config.context);
    return serve_model(flags, &loaded, &listening, engine_options, &options);
}

const Command serve_command = {
    .name = "serve",
    .summary = "serve a chat page and OpenAI's API",
    .example = "nanochat serve --port 8000",
    .run = run,
};
