"""The proving ground: incidents whose causes are known, and healthy programs."""

import of_go  # noqa: F401
import of_java  # noqa: F401
import of_native  # noqa: F401
import of_python  # noqa: F401
import of_scripts  # noqa: F401
import of_servers  # noqa: F401
