// A forked process, and a socket between it and its parent. A case has one child at a time.
#pragma once

#include <sys/socket.h>

#include "harness.h"

static pid_t child_id;
static int child_socket;

#define SEND(variable) CHECK_EQ(write(child_socket, &variable, sizeof variable), sizeof variable)
#define RECEIVE(variable) CHECK_EQ(read(child_socket, &variable, sizeof variable), sizeof variable)

// True in the child.
static inline int fork_child(void) {
    int ends[2];
    CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    fflush(NULL);
    CHECK((child_id = fork()) >= 0);
    child_socket = ends[child_id == 0];
    close(ends[child_id != 0]);
    return child_id == 0;
}

// Returns once the other process has called it too.
static inline void meet(void) {
    char byte = 0;
    SEND(byte);
    RECEIVE(byte);
}

static inline void check_child_succeeds(void) {
    int status = -1;
    CHECK_EQ(waitpid(child_id, &status, 0), child_id);
    CHECK_EQ(status, 0);
    close(child_socket);
}

#ifdef __cplusplus
// The child ends by `exit`, and the parent waits for that.
template <class Body> void in_child(Body body) {
    if (fork_child()) body(), exit(0);
    check_child_succeeds();
}
#endif
