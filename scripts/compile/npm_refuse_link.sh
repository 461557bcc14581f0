#!/bin/sh
# Without --install-links, a global install from git links to a temporary clone, deletes that and reports success.
# npm sets the first variable while it prepares such a clone.
if [ -n "$_PACOTE_NO_PREPARE_" ] && [ "$npm_config_global" = true ] && [ "$npm_config_install_links" != true ]; then
  echo "Cannot install Rivulet globally from git without --install-links; add that to the npm command" >&2
  exit 1
fi
