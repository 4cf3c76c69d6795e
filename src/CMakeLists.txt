taper_layer(base LINKS fmt::fmt Threads::Threads)
taper_layer(graph USES base)
taper_layer(aten COLD USES graph)
taper_layer(passes COLD USES graph)
