// Dropping a connection is shutting its socket down. Its own thread then sees the end of its input, and closes it.
#include "server/connections.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "os/progress.h"
#include "os/system.h"

enum { MAX_CONNECTIONS = 1000 };
enum { SOCKETS_PER_CONNECTION = 2 }; // in a flood, dropped sockets are closed more slowly than new ones come
enum { OTHER_FILES = 64 };           // that the process may need besides
enum { CLOCK_TICK_MICROSECONDS = 100000 };

struct Connection {
    int socket;
    enum { WAITING, BEING_ANSWERED, DROPPED } state;
    double since;
};

struct Connections {
    double seconds_to_wait;
    size_t limit;
    pthread_t clock;
    atomic_bool is_stopping;

    pthread_mutex_t lock; // guards the list, and the connections in it
    ARRAY(Connection *) open;
};

static void drop(Connection *connection) {
    shutdown(connection->socket, SHUT_RDWR);
    connection->state = DROPPED;
}

static void *keep_time(void *context) {
    Connections *connections = context;
    while (!atomic_load(&connections->is_stopping)) {
        usleep(CLOCK_TICK_MICROSECONDS);
        pthread_mutex_lock(&connections->lock);
        double too_early = seconds_now() - connections->seconds_to_wait;
        for (size_t i = 0; i < connections->open.count; i++) {
            Connection *connection = connections->open.items[i];
            if (connection->state == WAITING && connection->since < too_early) drop(connection);
        }
        pthread_mutex_unlock(&connections->lock);
    }
    return NULL;
}

// A process may usually open 1024 files, and may raise that limit itself.
static size_t connections_that_files_allow(void) {
    rlim_t wanted = MAX_CONNECTIONS * SOCKETS_PER_CONNECTION + OTHER_FILES;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= wanted) return MAX_CONNECTIONS;
    struct rlimit raised = {MIN(wanted, files.rlim_max), files.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
    return (MAX(files.rlim_cur, (rlim_t)2 * OTHER_FILES) - OTHER_FILES) / SOCKETS_PER_CONNECTION;
}

// Each has a thread, whose whole stack counts against `ulimit -d` and `-v` though little of it is touched. With the
// sockets that are being dropped, they may take half of such a limit.
static size_t connections_that_stacks_allow(void) {
    pthread_attr_t defaults;
    size_t stack_bytes;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(&defaults, &stack_bytes);
    pthread_attr_destroy(&defaults);
    struct rlimit data = {RLIM_INFINITY, RLIM_INFINITY}, space = data;
    getrlimit(RLIMIT_DATA, &data);
    getrlimit(RLIMIT_AS, &space);
    return MAX(1, MIN(data.rlim_cur, space.rlim_cur) / 2 / SOCKETS_PER_CONNECTION / stack_bytes);
}

Connections *connections_new(double seconds_to_wait) {
    Connections *connections = NEW(Connections, 1);
    connections->seconds_to_wait = seconds_to_wait;
    size_t by_files = connections_that_files_allow(), by_stacks = connections_that_stacks_allow();
    connections->limit = MIN(by_files, by_stacks);
    if (by_stacks < by_files) note("Under this limit on memory, the server keeps at most %zu connections", by_stacks);
    pthread_mutex_init(&connections->lock, NULL);
    errno = pthread_create(&connections->clock, NULL, keep_time, connections);
    if (errno == 0) return connections;
    error_set(ERROR_SYSTEM, "cannot start a thread");
    free(connections);
    return NULL;
}

void connections_free(Connections *connections) {
    atomic_store(&connections->is_stopping, true);
    pthread_join(connections->clock, NULL);
    pthread_mutex_destroy(&connections->lock);
    free(connections->open.items);
    free(connections);
}

unsigned connections_socket_limit(const Connections *connections) {
    return (unsigned)connections->limit * SOCKETS_PER_CONNECTION;
}

// With the lock held.
static void make_room(Connections *connections) {
    size_t alive = 0;
    Connection *idlest = NULL;
    for (size_t i = 0; i < connections->open.count; i++) {
        Connection *connection = connections->open.items[i];
        if (connection->state != DROPPED) alive++;
        if (connection->state == WAITING && (!idlest || connection->since < idlest->since)) idlest = connection;
    }
    if (alive >= connections->limit && idlest) drop(idlest);
}

Connection *connections_add(Connections *connections, int socket) {
    Connection *connection = NEW(Connection, 1);
    *connection = (Connection){.socket = socket, .state = WAITING, .since = seconds_now()};
    pthread_mutex_lock(&connections->lock);
    make_room(connections);
    PUSH(&connections->open, connection);
    pthread_mutex_unlock(&connections->lock);
    return connection;
}

void connections_remove(Connections *connections, Connection *connection) {
    pthread_mutex_lock(&connections->lock);
    size_t index = 0;
    while (connections->open.items[index] != connection) index++;
    connections->open.count--;
    connections->open.items[index] = connections->open.items[connections->open.count];
    pthread_mutex_unlock(&connections->lock);
    free(connection);
}

void connections_set_waiting(Connections *connections, Connection *connection, bool is_waiting) {
    pthread_mutex_lock(&connections->lock);
    if (connection->state != DROPPED) connection->state = is_waiting ? WAITING : BEING_ANSWERED;
    connection->since = seconds_now();
    pthread_mutex_unlock(&connections->lock);
}
