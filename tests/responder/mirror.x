/* A service for testing svc_rdma_create. */

typedef opaque blob<>;

struct caller {
    unsigned port;
    unsigned flavor;
    unsigned uid;
};

enum outcome { SYSTEM_ERROR = 0, WEAK_AUTH = 1, NO_REPLY = 2, BAD_RESULTS = 3, STOP = 4 };

typedef opaque tiny<4>;

program MIRROR_PROGRAM {
    version MIRROR_VERSION {
        void MIRROR_NULL(void) = 0;
        /* Declared, with both items eligible. */
        blob MIRROR_PLACED(blob) = 1;
        /* Not declared. */
        blob MIRROR_WHOLE(blob) = 2;
        caller MIRROR_CALLER(void) = 3;
        tiny MIRROR_ACT(outcome) = 4;
    } = 1;
} = 0x20049001;
