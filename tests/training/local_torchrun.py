"""``torchrun`` with two processes, listening on 127.0.0.1 alone. Its own store would listen on every interface."""

import os
import socket
import sys

from torch.distributed import TCPStore, run

if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    # torchrun takes up a store that its process already has on that port.
    store = TCPStore("127.0.0.1", port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach())
    address = ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    run.main(["--nproc-per-node=2", *address, *sys.argv[1:]])
