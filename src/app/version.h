// The one place that has the version: the Makefile and the packages read it from here.
#pragma once

#define STACKSNAP_VERSION "0.2.0"
