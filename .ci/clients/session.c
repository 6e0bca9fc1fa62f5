/* Apache's C client through a leader's death: usage is `session HOSTS FILE`.
 * It writes until FILE appears, then checks its session, its watch and every acknowledged write. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zookeeper/zookeeper.h>

#define CHECK(holds) \
    do { \
        if (!(holds)) { \
            printf("line %d: %s does not hold\n", __LINE__, #holds); \
            exit(1); \
        } \
    } while (0)

static atomic_int connections, changes;

static void on_event(zhandle_t *zk, int type, int state, const char *path, void *context) {
    (void)zk, (void)path, (void)context;
    connections += type == ZOO_SESSION_EVENT && state == ZOO_CONNECTED_STATE;
    changes += type == ZOO_CHANGED_EVENT;
}

/* Creates the node exactly once, however often the connection is lost. */
static void create(zhandle_t *zk, const char *path, int mode) {
    for (int again = 0;; again = 1) {
        int result = zoo_create(zk, path, "x", 1, &ZOO_OPEN_ACL_UNSAFE, mode, NULL, 0);
        if (result == ZOK || (again && result == ZNODEEXISTS)) return;
        CHECK(result == ZCONNECTIONLOSS);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    zhandle_t *zk = zookeeper_init(argv[1], on_event, 30000, NULL, NULL, 0);
    CHECK(zk != NULL);
    create(zk, "/c", ZOO_PERSISTENT);
    create(zk, "/c/mine", ZOO_EPHEMERAL);
    struct Stat stat;
    CHECK(zoo_exists(zk, "/c", 1, &stat) == ZOK);
    int before = connections, written = 0;
    puts("ready");
    fflush(stdout);

    for (int afterwards = 0; afterwards < 20; afterwards += access(argv[2], F_OK) == 0) {
        char path[32];
        snprintf(path, sizeof path, "/c/%d", written++);
        create(zk, path, ZOO_PERSISTENT);
        usleep(5000);
    }
    CHECK(connections > before);
    CHECK(zoo_exists(zk, "/c/mine", 0, &stat) == ZOK);
    CHECK(stat.ephemeralOwner == zoo_client_id(zk)->client_id);

    zoo_op_t steps[2];
    zoo_op_result_t results[2];
    zoo_check_op_init(&steps[0], "/c", 0);
    zoo_set_op_init(&steps[1], "/c", "y", 1, 0, &stat);
    CHECK(zoo_multi(zk, 2, steps, results) == ZOK);
    CHECK(stat.numChildren == written + 1);
    for (int tries = 0; tries < 3000 && changes == 0; tries++) usleep(10000);
    CHECK(changes == 1);
    CHECK(zookeeper_close(zk) == ZOK);
    printf("C client: the session, its watch and %d writes outlived the leader\n", written);
    return 0;
}
