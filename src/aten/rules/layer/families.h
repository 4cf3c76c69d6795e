// The operators of `torch.nn.functional`, `torch.fft` and torchvision, with one function for each
// file.
#pragma once

#include "aten/rule_table.h"

namespace taper::aten::layer {

void add_activation_rules(Rules& rules);
void add_attention_rules(Rules& rules);
void add_convolution_rules(Rules& rules);
void add_detection_rules(Rules& rules);
void add_distance_rules(Rules& rules);
void add_einsum_rules(Rules& rules);
void add_embedding_bag_rules(Rules& rules);
void add_fake_quantization_rules(Rules& rules);
void add_fourier_rules(Rules& rules);
void add_loss_rules(Rules& rules);
void add_normalization_rules(Rules& rules);
void add_pooling_rules(Rules& rules);
void add_position_sensitive_rules(Rules& rules);
void add_matmul_rules(Rules& rules);
void add_recurrent_rules(Rules& rules);
void add_resizing_rules(Rules& rules);
void add_sampling_rules(Rules& rules);
void add_spectrogram_rules(Rules& rules);

}  // namespace taper::aten::layer
