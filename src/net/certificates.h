// Finds the host's CA certificates, even for a libcurl that was built on another distribution.
#pragma once

const char *certificate_bundle(void); // NULL to leave it to libcurl
