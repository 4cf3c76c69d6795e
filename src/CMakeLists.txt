taper_layer(base LINKS fmt::fmt Threads::Threads)
