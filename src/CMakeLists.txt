taper_layer(base LINKS fmt::fmt Threads::Threads)
taper_layer(graph USES base)
