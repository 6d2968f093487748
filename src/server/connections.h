// Keeps idle and slow clients from shutting others out. A connection is either being answered, or waiting: for its next
// request, or for the rest of one. None may wait for long, and when there are too many connections, the one that has
// waited longest is dropped. Any thread may call these.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct Connections Connections;
typedef struct Connection Connection;

Connections *connections_new(double seconds_to_wait); // starts a thread that keeps the time. NULL and an error
void connections_free(Connections *connections);      // once every connection is removed
// The most sockets that may be open at once, with those that were dropped and are not yet closed.
unsigned connections_socket_limit(const Connections *connections);

Connection *connections_add(Connections *connections, int socket);         // it starts out waiting
void connections_remove(Connections *connections, Connection *connection); // before its socket is closed
void connections_set_waiting(Connections *connections, Connection *connection, bool is_waiting); // restarts its clock
