import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.yahoo.labs.samoa.instances.Attribute;
import com.yahoo.labs.samoa.instances.DenseInstance;
import com.yahoo.labs.samoa.instances.Instance;
import com.yahoo.labs.samoa.instances.Instances;
import com.yahoo.labs.samoa.instances.InstancesHeader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import moa.classifiers.Classifier;
import moa.core.Utils;
import moa.options.ClassOption;
import org.apache.avro.Schema;
import org.apache.avro.SchemaNormalization;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.processor.api.RecordMetadata;

/**
 * Kafka Streams, exactly-once, with one of MOA's learners: predicts each feature record, and learns from
 * it when its label comes. The model and the pending rows are plain objects that are never saved.
 *
 * <p>Records are Avro, or JSON if "peer.fields" names their fields. Texts are then numbered as they come, as MOA is
 * faster on numbers than on many categories, and each row also has its hour and its weekday.
 *
 * <p>Its one argument is a properties file. The names that start with "peer." are ours; Streams gets the rest.
 */
public class StreamsPeer implements Processor<Bytes, byte[], Bytes, byte[]> {
    private static final int PREFIX = 10;

    private static final ObjectMapper JSON = new ObjectMapper();

    private final String featuresTopic;
    private final String[] jsonFields;
    private final Map<String, Integer> codes = new HashMap<>();
    private final List<String> classes;
    private final GenericDatumReader<GenericRecord> featureReader, labelReader;
    private final GenericDatumWriter<GenericRecord> writer;
    private final GenericRecord prediction;
    private final byte[] prefix;
    private final InstancesHeader header;
    private final Classifier learner;
    private final Map<Bytes, Instance> pending = new HashMap<>();
    private final Map<Bytes, Integer> earlyLabels = new HashMap<>();
    private final ByteArrayOutputStream output = new ByteArrayOutputStream();
    private ProcessorContext<Bytes, byte[]> context;
    private GenericRecord features, label;
    private BinaryDecoder decoder;
    private BinaryEncoder encoder;
    private long learned;

    public static void main(String[] args) throws Exception {
        Properties settings = new Properties();
        settings.load(Files.newBufferedReader(Path.of(args[0])));
        var keys = Serdes.Bytes();
        var values = Serdes.ByteArray();
        Topology topology = new Topology()
            .addSource("in", keys.deserializer(), values.deserializer(),
                settings.getProperty("peer.features"), settings.getProperty("peer.labels"))
            .addProcessor("learn", () -> new StreamsPeer(settings), "in")
            .addSink("out", settings.getProperty("peer.predictions"), keys.serializer(), values.serializer(), "learn");
        KafkaStreams streams = new KafkaStreams(topology, settings);
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
        });
        streams.start();
    }

    StreamsPeer(Properties settings) {
        featuresTopic = settings.getProperty("peer.features");
        classes = List.of(settings.getProperty("peer.classes").split(","));
        Schema featureSchema = schema(settings, "features"), predictionSchema = schema(settings, "prediction");
        featureReader = new GenericDatumReader<>(featureSchema);
        labelReader = new GenericDatumReader<>(schema(settings, "label"));
        writer = new GenericDatumWriter<>(predictionSchema);
        prediction = new GenericData.Record(predictionSchema);
        for (Schema.Field field : predictionSchema.getFields()) {
            if (field.hasDefaultValue()) {
                prediction.put(field.pos(), GenericData.get().getDefaultValue(field));
            }
        }
        prefix = ByteBuffer.allocate(PREFIX).put((byte) 0xC3).put((byte) 1)
            .putLong(Long.reverseBytes(SchemaNormalization.parsingFingerprint64(predictionSchema))).array();

        List<Attribute> attributes = new ArrayList<>();
        String listed = settings.getProperty("peer.fields");
        jsonFields = listed.isEmpty() ? null : listed.split(",");
        if (jsonFields == null) {
            featureSchema.getFields().stream().map(Schema.Field::name).filter(name -> !name.equals("_step"))
                .forEach(name -> attributes.add(new Attribute(name)));
        } else {
            Arrays.stream((listed + ",hour,weekday").split(",")).forEach(name -> attributes.add(new Attribute(name)));
        }
        attributes.add(new Attribute("class", classes));
        header = new InstancesHeader(new Instances("rows", attributes, 0));
        header.setClassIndex(attributes.size() - 1);
        try {
            learner = (Classifier) ClassOption.cliStringToObject(settings.getProperty("peer.learner"), Classifier.class, null);
        } catch (Exception error) {
            throw new IllegalArgumentException(error);
        }
        learner.prepareForUse();
        learner.setModelContext(header);
    }

    private static Schema schema(Properties settings, String name) {
        return new Schema.Parser().parse(settings.getProperty("peer.schema." + name));
    }

    @Override
    public void init(ProcessorContext<Bytes, byte[]> context) {
        this.context = context;
    }

    @Override
    public void process(Record<Bytes, byte[]> record) {
        RecordMetadata origin = context.recordMetadata().orElseThrow();
        try {
            if (origin.topic().equals(featuresTopic)) {
                onFeatures(record, origin);
            } else {
                onLabel(record.key(), record.value());
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private BinaryDecoder avro(byte[] value) {
        return decoder = DecoderFactory.get().binaryDecoder(value, PREFIX, value.length - PREFIX, decoder);
    }

    private double[] valuesOf(Record<Bytes, byte[]> record) throws IOException {
        double[] values = new double[header.numAttributes()];
        if (jsonFields == null) {
            features = featureReader.read(features, avro(record.value()));
            for (int column = 0; column < values.length - 1; column++) {
                values[column] = (Double) features.get(column);
            }
            return values;
        }
        JsonNode fields = JSON.readTree(record.value());
        for (int column = 0; column < jsonFields.length; column++) {
            JsonNode field = fields.path(jsonFields[column]);
            values[column] = field.isNumber() ? field.asDouble() : codes.computeIfAbsent(field.asText(), text -> codes.size());
        }
        values[jsonFields.length] = record.timestamp() / 3_600_000 % 24;
        values[jsonFields.length + 1] = record.timestamp() / 86_400_000 % 7;
        return values;
    }

    private void onFeatures(Record<Bytes, byte[]> record, RecordMetadata origin) throws IOException {
        Instance row = new DenseInstance(1, valuesOf(record));
        row.setDataset(header);
        context.forward(record.withValue(predict(row, record.timestamp(), origin)));
        Integer early = earlyLabels.remove(record.key());
        if (early == null) {
            pending.put(record.key(), row);
        } else {
            learn(row, early);
        }
    }

    private void onLabel(Bytes key, byte[] value) throws IOException {
        if (jsonFields == null) {
            label = labelReader.read(label, avro(value));
        }
        int truth = classes.indexOf(jsonFields == null ? label.get(0).toString() : JSON.readTree(value).path("label").asText());
        Instance row = pending.remove(key);
        if (row == null) {
            earlyLabels.put(key, truth);
        } else {
            learn(row, truth);
        }
    }

    private void learn(Instance row, int truth) {
        row.setClassValue(truth);
        learner.trainOnInstance(row);
        learned++;
    }

    private byte[] predict(Instance row, long time, RecordMetadata origin) throws IOException {
        double[] votes = learner.getVotesForInstance(row);
        double sum = Arrays.stream(votes).sum();
        Map<String, Double> probabilities = new HashMap<>();
        for (int index = 0; index < votes.length && sum > 0; index++) {
            probabilities.put(classes.get(index), votes[index] / sum);
        }
        Object[] fields = {
            sum > 0 ? classes.get(Utils.maxIndex(votes)) : null, probabilities, learned, time, origin.partition(), origin.offset()
        };
        output.reset();
        if (jsonFields != null) {
            try (JsonGenerator json = JSON.createGenerator(output)) {
                json.writeStartObject();
                for (int index = 0; index < fields.length; index++) {
                    json.writeObjectField(prediction.getSchema().getFields().get(index).name(), fields[index]);
                }
                json.writeEndObject();
            }
            return output.toByteArray();
        }
        for (int index = 0; index < fields.length; index++) {
            prediction.put(index, fields[index]);
        }
        output.write(prefix);
        encoder = EncoderFactory.get().binaryEncoder(output, encoder);
        writer.write(prediction, encoder);
        encoder.flush();
        return output.toByteArray();
    }
}
