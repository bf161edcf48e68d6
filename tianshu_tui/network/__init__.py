"""How a request reaches its server: addresses, proxies, certificates and connections."""
