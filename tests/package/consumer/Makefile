# Builds the examples as a user of pkg-config would. `make STATIC=1` takes libxprtrdma.a.

CFLAGS := $(shell pkg-config --cflags xprtrdma 2>/dev/null)
ifdef STATIC
LDLIBS = $(patsubst -lxprtrdma,-l:libxprtrdma.a,$(shell pkg-config --static --libs xprtrdma))
else
LDLIBS = $(shell pkg-config --libs xprtrdma)
endif

all: dmabuf_read echo_client echo_server epoll_read nfs_copy threads_read libnfs_cat libnfs_many
stubs: echo.h echo_xdr.c echo_clnt.c echo_svc.c nfs3.h nfs3_xdr.c nfs3_clnt.c

echo_client tcp_echo_client: echo_clnt.o echo_xdr.o
echo_server tcp_echo_server: echo_svc.o echo_xdr.o
dmabuf_read epoll_read nfs_copy threads_read: nfs3_clnt.o nfs3_xdr.o
threads_read: LDLIBS += -pthread
libnfs_cat libnfs_many: LDLIBS += $(shell pkg-config --libs libnfs)

# An example as it was before its move: the line that its comment gives, and nothing of xprtrdma.
tcp_%.c: %.c
	sed -e 's|<xprtrdma/tirpc.h>|<rpc/rpc.h>|' -e '\|/\* TCP: \(.*\) \*/|{s//\1/;n;d}' $< >$@
tcp_%: CFLAGS = $(shell pkg-config --cflags libtirpc)
tcp_%: LDLIBS = $(shell pkg-config --libs libtirpc)
.SECONDARY:

%.h: %.x
	rpcgen -M -h -o $@ $<
%_xdr.c: %.x
	rpcgen -M -c -o $@ $<
%_clnt.c: %.x
	rpcgen -M -l -o $@ $<
%_svc.c: %.x
	rpcgen -M -m -o $@ $<
