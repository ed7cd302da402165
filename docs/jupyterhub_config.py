"""JupyterHub for a tdlearn class, on one Linux server. See teaching.md.

Run it as root, from the environment that holds tdlearn: jupyterhub -f jupyterhub_config.py
"""

import os
import sys
from pathlib import Path

c = get_config()  # noqa: F821

# The hub listens on loopback only. Students reach it through your HTTPS reverse proxy.
c.JupyterHub.bind_url = "http://127.0.0.1:8000"
c.JupyterHub.hub_bind_url = "http://127.0.0.1:8081"
c.ConfigurableHTTPProxy.api_url = "http://127.0.0.1:8001"

# Students log in with their accounts on this server, which are in the group `students`.
c.JupyterHub.authenticator_class = "pam"
c.PAMAuthenticator.allowed_groups = {"students"}

# Each login adds the notebooks that the student lacks, and never overwrites one.
c.Spawner.cmd = ["sh", "-c", 'tdlearn init ~/course && exec jupyterhub-singleuser "$@"', "sh"]
c.Spawner.notebook_dir = "~/course"
c.Spawner.default_url = "/lab/tree/00_start_here.ipynb"
c.Spawner.http_timeout = 120  # a whole class logs in at once
c.Spawner.environment = {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
    "OMP_NUM_THREADS": "1",  # or every kernel would take all the cores
}
